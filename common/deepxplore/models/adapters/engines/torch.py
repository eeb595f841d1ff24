"""PyTorch: programs run eagerly, on the CPU or with CUDA."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ....core.arrays import Array
from ....core.devices import Device, bfloat16_is_fast, is_amd
from .base import Body, Framework, Program

_SHAPE_OPS = ("clone", "contiguous", "flatten", "reshape", "squeeze", "to", "unsqueeze", "view")
_RECURRENT = ("lstm", "gru", "rnn_tanh", "rnn_relu")


def to_numpy(tensor: Any) -> Array:
    """NumPy has no bfloat16."""
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


@contextmanager
def without_cudnn() -> Iterator[None]:
    """cuDNN gives no gradient through a recurrent layer in inference mode."""
    cudnn: Any = torch.backends.cudnn
    before, cudnn.enabled = cudnn.enabled, False
    try:
        yield
    finally:
        cudnn.enabled = before


def _linear(input: Any, weight: Any, bias: Any = None) -> Any:
    """On AMD's processors, oneDNN multiplies large matrices two or three times as fast as MKL."""
    is_plain = all(
        type(x) in (torch.Tensor, torch.nn.Parameter)
        and x.dtype == torch.float32
        and x.is_cpu
        and x.layout == torch.strided
        and not x.is_nested
        and x.ndim > 1
        for x in (input, weight)
    )
    if is_plain and weight.numel() > 2**17 and input.numel() > 4 * input.shape[-1]:
        return torch.nn.functional.linear(input.to_mkldnn(), weight, bias).to_dense()
    return torch.nn.functional.linear(input, weight, bias)


_listening = ContextVar("listening", default=False)


class Listener(TorchFunctionMode):
    """While entered, each call goes to `listen(name, function, args, kwargs, result)`."""

    def __init__(self, listen: Callable[[str, Any, Any, Any, Any], None]) -> None:
        super().__init__()
        self._listen = listen

    def __enter__(self) -> Any:
        # A listener further out would hear the steps of `_linear`, and not the call itself.
        self._is_quick = is_amd() and torch.backends.mkldnn.is_available() and not _listening.get()
        self._token = _listening.set(True)
        return super().__enter__()

    def __exit__(self, *error: Any) -> None:
        _listening.reset(self._token)
        super().__exit__(*error)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "").partition(".")[0]
        if name in _RECURRENT and torch.is_grad_enabled():
            func = without_cudnn()(func)
        is_linear = func is torch.nn.functional.linear and self._is_quick
        is_linear = is_linear and not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
        result = (_linear if is_linear else func)(*args, **kwargs or {})
        self._listen(name, func, args, kwargs or {}, result)
        return result


class Trace:
    """Notes which tensors came out of a softmax, sigmoid or dense layer, or one of `shape_ops`."""

    is_tensor = staticmethod(torch.is_tensor)

    def __init__(self, shape_ops: Sequence[str] = _SHAPE_OPS) -> None:
        self._shape_ops = shape_ops
        self._seen: dict[str, list[tuple[Any, Any]]] = {"softmax": [], "sigmoid": [], "linear": []}
        self._copies: dict[int, tuple[Any, Any]] = {}

    def call(self, function: Callable[[Any], Any], batch: Any) -> Any:
        with Listener(self._note):
            return function(batch)

    def _note(self, name: str, function: Any, args: Any, kwargs: Any, result: Any) -> None:
        if name in self._shape_ops and args:
            self._copies[id(result)] = result, self.source(args[0])
        if name in self._seen and args:
            axis = args[1] if len(args) > 1 else kwargs.get("dim", -1)
            if name != "softmax" or axis in (None, -1, result.ndim - 1):
                # Only the last few can be outputs, and keeping the others would hold memory.
                self._seen[name] = [*self._seen[name][-3:], (result, args[0])]

    def is_nested(self, tensor: Any) -> bool:
        return False

    def source(self, tensor: Any) -> Any:
        return self._copies.get(id(tensor), (None, tensor))[1]

    def last_activation(self, output: Any) -> tuple[str | None, Any]:
        for name, calls in self._seen.items():
            for result, logits in calls:
                if result is self.source(output):
                    return ("none", None) if name == "linear" else (name, logits)
        return None, None


@contextmanager
def _full_float32() -> Iterator[None]:
    """TF32's error would be as large as the gate's margin.

    PyTorch has older and newer settings for it, and `cudnn.flags` raises if they disagree.
    """
    backends: Any = torch.backends
    cudnn = backends.cudnn
    settings = (backends.cuda.matmul, backends.mkldnn.matmul, cudnn.conv, cudnn.rnn)
    with ExitStack() as undo:
        for setting in settings:
            undo.callback(setattr, setting, "fp32_precision", setting.fp32_precision)
        # An older setting cannot be read once the user has changed a newer one.
        with suppress(RuntimeError):
            undo.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        with suppress(RuntimeError):
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        for setting in settings:
            setting.fp32_precision = "ieee"
        yield


class _Eager(Program):
    tries_a_gradient = True

    def __init__(self, body: Body, engine: "Torch") -> None:
        super().__init__(body)
        self._engine = engine

    def __call__(self, *arrays: Array) -> list[Array]:
        with torch.no_grad(), _full_float32():
            return [to_numpy(result) for result in self.body(*map(self._engine.tensor, arrays))]

    def has_gradient(self, *arrays: Array) -> bool:
        tensors = [self._engine.tensor(array).requires_grad_() for array in arrays]
        with torch.enable_grad():
            total = self.body(*(tensor.clone() for tensor in tensors))[0].sum()
            if not total.requires_grad:
                return False
            slopes = torch.autograd.grad(total, tensors, allow_unused=True)
        return any(slope is not None for slope in slopes)


class Torch(Framework):
    name = "PyTorch"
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

    def find_gpu(self) -> Device | None:
        if not torch.cuda.is_available():
            return None
        return Device.accelerator("/GPU:0", torch.cuda.get_device_properties(0).total_memory)

    @property
    def torch_device(self) -> torch.device:
        return torch.device("cuda:0" if self.device.kind == "gpu" else "cpu")

    @property
    def has_bfloat16(self) -> bool:
        if self.device.kind == "gpu":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return bfloat16_is_fast()

    def in_bfloat16(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.torch_device.type, torch.bfloat16)

    @contextmanager
    def inferring(self) -> Iterator[None]:
        """For a call outside a program. A listener has the quicker products."""
        with torch.no_grad(), _full_float32(), Listener(lambda *call: None):
            yield

    def tensor(self, values: Array) -> Any:
        """A copy, so that a module that works in place cannot change our batch."""
        return torch.from_numpy(np.array(values, order="K")).to(self.torch_device)

    def copy(self, tensor: Any) -> Any:
        return tensor.clone()

    def cast(self, tensor: Any, dtype: Any) -> Any:
        return torch.as_tensor(tensor).to(getattr(torch, np.dtype(dtype).name))

    def peaks(self, values: Any) -> Any:
        """Its gradient is a single write, where that of `amax` takes three sweeps."""
        return values[torch.arange(len(values)), values.detach().max(dim=1).indices, None]

    def program(self, body: Body, examples: Sequence[Array], *, gradient: bool = False) -> Program:
        return _Eager(body, self)

    def gradient(self, function: Body, inputs: Sequence[Any]) -> Sequence[Any]:
        with torch.enable_grad():
            total, *others = function(*(tensor.requires_grad_().clone() for tensor in inputs))
            # Unlike backward(), this leaves the parameters' gradients alone.
            return [*torch.autograd.grad(total, list(inputs), materialize_grads=True), *others]
