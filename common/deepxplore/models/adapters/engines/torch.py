"""PyTorch: programs run eagerly, on the CPU or with CUDA."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ....core.arrays import Array
from ....core.devices import Device, processor_has_bfloat16
from ....core.errors import InputError
from .base import Body, Engine, Program


def to_numpy(tensor: Any) -> Array:
    """NumPy has no bfloat16."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


class LastActivations(TorchFunctionMode):
    """While entered, it notes which tensors came out of a softmax, sigmoid or dense layer."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[str, list[tuple[Any, Any]]] = {"softmax": [], "sigmoid": [], "linear": []}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result, name = func(*args, **kwargs or {}), getattr(func, "__name__", "").partition(".")[0]
        if name in self._seen and args:
            axis = args[1] if len(args) > 1 else (kwargs or {}).get("dim", -1)
            if name != "softmax" or axis in (None, -1, result.ndim - 1):
                # Only the last few can be outputs, and the others must be free to go.
                self._seen[name] = [*self._seen[name][-3:], (result, args[0])]
        return result

    def of(self, output: Any) -> tuple[str | None, Any]:
        """For `Pass.last_activation`."""
        for name, calls in self._seen.items():
            for logits in (source for result, source in calls if result is output):
                return ("none", None) if name == "linear" else (name, logits)
        return None, None


@contextmanager
def _full_float32() -> Iterator[None]:
    """TF32's error would be as large as the gate's margin."""
    backends: Any = torch.backends
    settings = (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn)
    before = [own.fp32_precision for own in settings]
    try:
        for own in settings:
            own.fp32_precision = "ieee"
        yield
    finally:
        for own, value in zip(settings, before, strict=True):
            own.fp32_precision = value


class _Eager(Program):
    def __init__(self, body: Body, engine: "Torch") -> None:
        super().__init__(body)
        self._engine = engine

    def __call__(self, *arrays: Array) -> list[Array]:
        with torch.no_grad(), _full_float32():
            return [to_numpy(own) for own in self.body(*map(self._engine.tensor, arrays))]

    def has_gradient(self, *arrays: Array) -> bool:
        tensors = [self._engine.tensor(array).requires_grad_() for array in arrays]
        with torch.enable_grad():
            total = self.body(*(own.clone() for own in tensors))[0].sum()
            if not total.requires_grad:
                return False
            return any(
                g is not None for g in torch.autograd.grad(total, tensors, allow_unused=True)
            )


class Torch(Engine):
    ops = SimpleNamespace(
        **{name: getattr(torch, name) for name in ("log", "mean", "reshape", "sigmoid", "sum")},
        **{name: getattr(torch, name) for name in ("concatenate", "where", "zeros_like")},
        flip=lambda tensor, axis: tensor.flip(axis),
        gather=lambda tensor, columns: tensor.gather(1, columns.long()),
        max=torch.amax,
        maximum=torch.clamp_min,
        min=torch.amin,
        softmax=lambda tensor: tensor.softmax(-1),
        transpose=torch.permute,
    )
    memory_errors = (MemoryError, torch.OutOfMemoryError)

    def __init__(self) -> None:
        self.place("auto")

    def place(self, device: str | Device) -> None:
        if device == "gpu" and not torch.cuda.is_available():
            raise InputError(
                "PyTorch sees no GPU. Check the driver and install a build with CUDA, or use "
                "--device cpu."
            )
        if isinstance(device, str) and device != "cpu" and torch.cuda.is_available():
            device = Device.accelerator("/GPU:0", torch.cuda.get_device_properties(0).total_memory)
        self.device = Device() if isinstance(device, str) else device

    @property
    def torch_device(self) -> torch.device:
        return torch.device("cuda:0" if self.device.kind == "gpu" else "cpu")

    @property
    def has_bfloat16(self) -> bool:
        if self.device.kind == "gpu":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return processor_has_bfloat16()

    def in_bfloat16(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.torch_device.type, torch.bfloat16)

    def tensor(self, values: Array) -> Any:
        """A copy, so that a module that works in place cannot change our batch."""
        return torch.from_numpy(np.array(values, order="K")).to(self.torch_device)

    def copy(self, tensor: Any) -> Any:
        return tensor.clone()

    def cast(self, tensor: Any, dtype: Any) -> Any:
        return torch.as_tensor(tensor).to(getattr(torch, np.dtype(dtype).name))

    def program(self, body: Body, examples: Sequence[Array], *, gradient: bool = False) -> Program:
        return _Eager(body, self)

    def gradient(self, function: Body, inputs: Sequence[Any]) -> Sequence[Any]:
        with torch.enable_grad():
            total, *others = function(*(own.requires_grad_().clone() for own in inputs))
            # Unlike backward(), this leaves the parameters' own gradients alone.
            return [*torch.autograd.grad(total, list(inputs), materialize_grads=True), *others]
