"""Where models run. Each framework turns a name such as "gpu" into a `Device`."""

import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .errors import InputError

DEVICES = ("auto", "cpu", "gpu")


@dataclass(frozen=True)
class Device:
    """A processor. The defaults suit a CPU, where compiling with XLA slows a pass down.

    Attributes:
        compiles: Whether gradient passes are compiled with XLA.
        activation_bytes: The memory that one model's pass over a batch may take.
        most_rows: The largest batch, however small the model.
    """

    name: str = "/CPU:0"
    compiles: bool = False
    activation_bytes: float = 1.5 * 2**30
    most_rows: int = 512

    @classmethod
    def accelerator(cls, name: str, memory: int) -> "Device":
        # The rest is left to the weights, to the other models and to the framework's caches.
        return cls(name, compiles=True, activation_bytes=memory / 5, most_rows=4096)

    @property
    def kind(self) -> str:
        return "gpu" if "GPU" in self.name else "cpu"


def check_device(device: str | Device) -> None:
    if not isinstance(device, Device) and device not in DEVICES:
        raise InputError(f"There is no device {device!r}. Choose from {', '.join(DEVICES)}.")


def hide_gpus() -> None:
    """Keep even the weights off the GPU. It cannot be undone, so only commands may call it."""
    if "tensorflow" not in sys.modules:
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
        os.environ["JAX_PLATFORMS"] = "cpu"  # Or its CUDA plug-in complains of finding no GPU.


@cache
def _processor() -> str:
    """As far as Linux tells."""
    info = Path("/proc/cpuinfo")
    return info.read_text() if info.exists() else ""


def is_amd() -> bool:
    return "AuthenticAMD" in _processor()


def bfloat16_is_fast() -> bool:
    """On AMD's processors it halves a gradient's time. On the Xeon that we timed, it did not."""
    return is_amd() and "_bf16" in _processor()
