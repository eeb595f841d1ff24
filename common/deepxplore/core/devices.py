"""Where a search runs: on which device, and in how many processes."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

from .environment import native_logs_muted
from .errors import InputError

DEVICES = ("auto", "cpu", "gpu")


@dataclass(frozen=True)
class Device:
    """A processor for Keras models. The defaults are the CPU's, where XLA is the slower.

    Attributes:
        compiles: Whether steps are compiled with XLA.
        activation_bytes: The memory that one model's pass over a batch may take.
        most_rows: The largest batch, however small the model.
    """

    name: str = "/CPU:0"
    compiles: bool = False
    activation_bytes: float = 1.5 * 2**30
    most_rows: int = 512

    @property
    def kind(self) -> str:
        return "gpu" if "GPU" in self.name else "cpu"

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Run here in full float32. TF32's error would be as large as the gate's margin."""
        from ..models.adapters.keras.backend import tf

        before = tf.config.experimental.tensor_float_32_execution_enabled()
        tf.config.experimental.enable_tensor_float_32_execution(False)
        try:
            with tf.device(self.name):
                yield
        finally:
            tf.config.experimental.enable_tensor_float_32_execution(before)


@cache
def accelerator(name: str) -> Device:
    """A device that compiles its steps, with batches sized from its memory."""
    from ..models.adapters.keras.backend import tf

    with native_logs_muted(), tf.compat.v1.Session() as session:
        [memory] = [
            d.memory_limit_bytes for d in session.list_devices() if d.name.endswith(f":{name}")
        ]
    # A compiled step may hold several models' passes at once.
    return Device(f"/{name}", compiles=True, activation_bytes=memory / 5, most_rows=4096)


def check_device(device: str | Device) -> None:
    if not isinstance(device, Device) and device not in DEVICES:
        raise InputError(f"There is no device {device!r}. Choose from {', '.join(DEVICES)}.")


def choose_device(device: str | Device) -> Device:
    check_device(device)
    if isinstance(device, Device):
        return device
    if device == "cpu":
        return Device()
    from ..models.adapters.keras.backend import GPUS

    if device == "gpu" and not GPUS:
        raise InputError(
            "TensorFlow sees no GPU. Check the driver and install the 'gpu' extra "
            "(pip install '.[gpu]' in the project's folder), or use --device cpu."
        )
    return accelerator("GPU:0") if GPUS else Device()


def hide_gpus() -> None:
    """Keep even the weights off the GPU. It lasts, so it is only for processes of our own."""
    if "tensorflow" not in sys.modules:
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"


@dataclass(frozen=True)
class Hardware:
    device: str | Device = "auto"
    workers: int | None = None
    ray_address: str | None = None

    def __post_init__(self) -> None:
        check_device(self.device)
        if self.workers is not None and (not isinstance(self.workers, int) or self.workers < 1):
            raise InputError(f"workers must be a whole number of at least 1, not {self.workers!r}.")

    @property
    def uses_ray(self) -> bool:
        return bool(self.workers or self.ray_address)

    @property
    def own_device(self) -> str | Device:
        """This process's device. With workers it only checks the models, and writes."""
        return "cpu" if self.uses_ray else self.device

    def check(self) -> None:
        """Refuse what is missing before any model is loaded."""
        if self.uses_ray:
            from ..cluster.session import check_reachable

            check_reachable(self.ray_address)
        elif self.device == "gpu":
            choose_device(self.device)
