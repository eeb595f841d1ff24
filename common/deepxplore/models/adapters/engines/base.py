"""The interface of an engine. By itself it is NumPy's, which gives no gradients."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from ....core.arrays import Array
from ....core.devices import Device
from ....core.errors import InputError

Body = Callable[..., Sequence[Any]]
"""Maps tensors to tensors, all with a row per input."""


class Program:
    """A `Body` that takes and gives NumPy arrays."""

    tries_a_gradient = False
    """Whether `has_gradient` runs the model."""

    def __init__(self, body: Body) -> None:
        self.body = body

    def __call__(self, *arrays: Array) -> list[Array]:
        return [np.asarray(result) for result in self.body(*arrays)]

    def has_gradient(self, *arrays: Array) -> bool:
        """Whether the first result can be differentiated with respect to some argument."""
        return False


class Trace(Protocol):
    """Shows where the tensors of one call come from. Each framework's module has a `Trace`."""

    def call(self, function: Callable[[Any], Any], batch: Any) -> Any:
        """`function(batch)`, whose tensors the other methods then know."""

    def is_tensor(self, value: Any) -> bool: ...

    def is_nested(self, tensor: Any) -> bool:
        """During the call: whether this new tensor belongs to a loop or an inner function."""

    def source(self, tensor: Any) -> Any:
        """The tensor that this one merely copies, casts or reshapes."""

    def last_activation(self, output: Any) -> tuple[str | None, Any]:
        """For `Pass.last_activation`."""


class Engine:
    """Attributes:
    ops: The framework's functions under NumPy's names. An engine with gradients also has
        `softmax`, `sigmoid` and `gather`, which takes some columns from each row.
    """

    ops: Any = np
    device = Device()
    memory_errors: tuple[type[BaseException], ...] = (MemoryError,)

    def place(self, device: str | Device) -> None:
        """Set `device` from "auto", "cpu" or "gpu", if the framework can choose."""

    @property
    def has_bfloat16(self) -> bool:
        return False

    def in_bfloat16(self) -> AbstractContextManager[Any]:
        """While it is entered, programs do their heavy sums in bfloat16."""
        raise NotImplementedError

    def tensor(self, values: Array) -> Any:
        return values

    def copy(self, tensor: Any) -> Any:
        """For users' code, which may change it in place."""
        return tensor.copy()

    def cast(self, tensor: Any, dtype: Any) -> Any:
        return np.asarray(tensor, dtype)

    def channel_means(self, values: Any, channels: int) -> Any:
        """From [inputs, positions × channels] to [inputs, channels]."""
        shape = (-1, values.shape[1] // channels, channels)
        return self.ops.mean(self.ops.reshape(values, shape), axis=1)

    def peaks(self, values: Any) -> Any:
        """The largest of each row, [inputs, 1]."""
        return self.ops.max(values, axis=1, keepdims=True)

    def program(self, body: Body, examples: Sequence[Array], *, gradient: bool = False) -> Program:
        """`body`, for any number of rows like `examples`. `gradient` says if it takes one."""
        return Program(body)

    def gradient(self, function: Body, inputs: Sequence[Any]) -> Sequence[Any]:
        """Inside a program: `function(*inputs)`, with its first result, a sum, replaced by that
        sum's gradient for each input.
        """
        raise NotImplementedError

    def padded_rows(self, count: int, values_per_input: int) -> int:
        """The batch size at which to run `count` inputs, where some sizes are faster."""
        return count


class Framework(Engine):
    """An engine that takes a GPU where it finds one."""

    name: str
    gpu_build = "a build with CUDA"

    def __init__(self) -> None:
        self.place("auto")

    def find_gpu(self) -> Device | None:
        raise NotImplementedError

    def place(self, device: str | Device) -> None:
        gpu = self.find_gpu() if device in ("auto", "gpu") else None
        if device == "gpu" and gpu is None:
            raise InputError(
                f"{self.name} sees no GPU. Check the driver and install {self.gpu_build}, or use "
                "--device cpu."
            )
        self.device = device if isinstance(device, Device) else gpu or Device()

    def copy(self, tensor: Any) -> Any:
        """Where tensors cannot change, none is needed."""
        return tensor
