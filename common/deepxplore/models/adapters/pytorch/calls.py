"""The operations of a PyTorch model, heard as functions, since many have no module."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ....core.arrays import Array
from ..calls import Call, Recorder, Window, leaves, replaced
from ..engines.torch import to_numpy
from ..inspection import INPUT

_ELEMENTWISE = {
    *("add", "iadd", "radd", "sub", "isub", "rsub", "neg", "batch_norm", "cat", "concat", "pad"),
    *("flatten", "reshape", "view", "permute", "transpose", "squeeze", "unsqueeze", "getitem"),
    *("clone", "contiguous", "to", "float", "dropout", "dropout2d", "feature_dropout", "slice"),
}
_ACTIVATIONS = {"relu", "relu6", "leaky_relu", "prelu", "hardtanh"}
_ARGUMENTS = {
    "linear": ("weight", "bias"),
    "conv": ("weight", "bias", "stride", "padding", "dilation"),
    "max_pool": ("kernel_size", "stride", "padding", "dilation"),
    "avg_pool": ("kernel_size", "stride", "padding"),
}


def _described(call: Call, args: Any, kwargs: Any) -> Call:
    name = call.what
    family = name[:-2] if name[-2:] in ("1d", "2d", "3d") else name
    if name in _ELEMENTWISE or (
        name.lstrip("ir") in ("mul", "div", "truediv") and len(call.sources) == 1
    ):
        return replace(call, kind="elementwise")
    if name in _ACTIVATIONS:
        return replace(call, kind="activation")
    if family in ("adaptive_avg_pool", "mean", "adaptive_max_pool"):
        return replace(call, kind="max" if "max" in name else "mean", window=Window(True))
    if family not in _ARGUMENTS or len(call.sources) > 1:
        return call
    given = dict(zip(_ARGUMENTS[family], args[1:], strict=False)) | kwargs
    padding = given.get("padding", 0)
    padding = {"valid": 0, "same": None}[padding] if isinstance(padding, str) else padding
    if "pool" in family:
        size = np.broadcast_to(given["kernel_size"], int(name[-2])).tolist()
        window = Window(True, size, given.get("stride") or size, padding, given.get("dilation", 1))
        return replace(call, kind="max" if "max" in name else "mean", window=window)
    kernel = np.moveaxis(to_numpy(given["weight"]), (0, 1), (-1, -2))
    call.bias = None if given.get("bias") is None else to_numpy(given["bias"])
    if family == "linear":
        return replace(call, kind="dense", kernel=kernel)
    window = Window(
        True, kernel.shape[:-2], given.get("stride", 1), padding, given.get("dilation", 1)
    )
    return replace(call, kind="convolution", kernel=kernel, window=window)


def _again(function: Any, arguments: Any, tensors: list[Any], *arrays: Array) -> Array:
    others = [torch.tensor(array).to(own) for array, own in zip(arrays, tensors, strict=True)]
    args, kwargs = replaced(arguments, tensors, others)
    with torch.no_grad():
        return to_numpy(function(*args, **kwargs))


class _Listener(TorchFunctionMode):
    def __init__(self, recorder: Recorder, entered: list[str]) -> None:
        super().__init__()
        self._recorder, self._entered = recorder, entered

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        arguments, giver = (args, kwargs or {}), self._recorder.giver
        tensors = [own for own in leaves(arguments) if giver(own) is not None]
        result = func(*args, **kwargs or {})
        name = getattr(func, "__name__", "").partition(".")[0].strip("_")
        for own in filter(torch.is_tensor, leaves(result) if tensors else ()):
            again = partial(_again, func, arguments, tensors)
            call = Call(self._entered[-1], name, sources=[*map(giver, tensors)], again=again)
            self._recorder.add(_described(call, *arguments) if own is result else call, own)
        return result


def record_calls(call: Any, tensor: Any, wanted: Collection[int] | None) -> list[Call]:
    """`call` is as for `TorchInspector`."""
    recorder, entered = Recorder(to_numpy, wanted), [INPUT]
    recorder.add(Call(INPUT, INPUT), tensor)
    with torch.no_grad(), _Listener(recorder, entered):
        call(tensor, entered.append)
    return recorder.calls
