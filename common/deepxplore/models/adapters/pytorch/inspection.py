"""Looks inside a PyTorch module.

It listens to functions, not to modules, since activations and sums are often plain function calls.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from ....core.arrays import Array
from ..activations import reason_to_skip
from ..base import named_tensors
from ..calls import Call, Recorder, Window, replaced
from ..engines.torch import Listener, Torch, to_numpy
from ..inspection import INPUT, Inspector, coarsest, row_by_row
from ..nested import leaves, mapped, row_count

_MOVES = ("cat", "clone", "contiguous", "flatten", "reshape", "to", "pad", "as_tensor")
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
    scales = name.lstrip("ir") in ("mul", "div", "truediv") and len(call.sources) == 1
    if name in _ELEMENTWISE or scales:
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
    dilation = given.get("dilation", 1)
    if "pool" in family:
        size = np.broadcast_to(given["kernel_size"], int(name[-2])).tolist()
        window = Window(True, size, given.get("stride") or size, padding, dilation)
        return replace(call, kind="max" if "max" in name else "mean", window=window)
    kernel = np.moveaxis(to_numpy(given["weight"]), (0, 1), (-1, -2))
    call.bias = None if given.get("bias") is None else to_numpy(given["bias"])
    if family == "linear":
        return replace(call, kind="dense", kernel=kernel)
    window = Window(True, kernel.shape[:-2], given.get("stride", 1), padding, dilation)
    return replace(call, kind="convolution", kernel=kernel, window=window)


def _again(function: Any, arguments: Any, tensors: list[Any], *arrays: Array) -> Array:
    others = [torch.tensor(array).to(like) for array, like in zip(arrays, tensors, strict=True)]
    args, kwargs = replaced(arguments, tensors, others)
    with torch.no_grad():
        return to_numpy(function(*args, **kwargs))


def _computes(name: str, args: Any, result: Any) -> bool:
    """Whether a function gave new values, and did not just move or view its argument's."""
    if not torch.is_tensor(result) or name in _MOVES or "dropout" in name:
        return False
    in_place = any(result is given for given in args)
    return in_place or not any(_share_memory(result, given) for given in args)


def _share_memory(first: Any, second: Any) -> bool:
    if not torch.is_tensor(second):
        return False
    return bool(first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr())


class TorchInspector(Inspector):
    """Args:
    call: Runs the model on tensors, and tells its second argument of each module that it enters.
    types: Those of the model's weights.
    """

    lists_calls = True

    def __init__(
        self,
        call: Callable[[Any, Callable[[str], None]], Any],
        engine: Torch,
        types: Iterable[Any],
        rows: int | None = None,
    ) -> None:
        super().__init__()
        self._call, self._tensor, self.rows = call, engine.tensor, rows
        self.precision = coarsest({str(dtype).removeprefix("torch.") for dtype in types})
        self._layers: dict[str, str] = {}

    def run(
        self, batch: Any, wanted: Collection[str] | None = None, forced: Mapping[str, Array] = {}
    ) -> dict[str, Array]:
        run = partial(self._run, wanted)
        return row_by_row(run, batch, forced, self.rows) if self.rows else run(batch, forced)

    def _run(
        self, wanted: Collection[str] | None, batch: Any, forced: Mapping[str, Array]
    ) -> dict[str, Array]:
        rows = row_count(batch)
        tensors: dict[str, Array] = {}
        seen: list[str] = []
        entered = [INPUT]

        def record(function: str, result: Any) -> None:
            if reason_to_skip(result, rows):
                return
            seen.append(name := f"{len(seen)}:{function}" if function else INPUT)
            self._layers[name] = entered[-1]
            if wanted is None or name in wanted:
                tensors[name] = np.array(to_numpy(result), np.float32)
            if name in forced:  # In place, since the caller may go on with its argument.
                result.copy_(torch.from_numpy(np.array(forced[name])))

        def listen(name: str, function: Any, args: Any, kwargs: Any, result: Any) -> None:
            if _computes(name, args, result):
                record(name, result)

        with torch.no_grad():
            given = mapped(self._tensor, batch)
            if not isinstance(given, dict):
                record("", given)
            with Listener(listen):
                results = self._call(given, entered.append)
            before = len(seen)
            for result in named_tensors(results).values():
                record("output", result.clone())
        self.outputs = seen[before:]
        return tensors

    def calls(self, batch: Array, wanted: Collection[int] | None = None) -> list[Call]:
        recorder, entered = Recorder(to_numpy, wanted), [INPUT]

        def listen(name: str, function: Any, args: Any, kwargs: Any, result: Any) -> None:
            tensors = [x for x in leaves((args, kwargs)) if recorder.giver(x) is not None]
            again = partial(_again, function, (args, kwargs), tensors)
            for part in filter(torch.is_tensor, leaves(result) if tensors else ()):
                sources = [*map(recorder.giver, tensors)]
                call = Call(entered[-1], name.strip("_"), sources=sources, again=again)
                recorder.add(_described(call, args, kwargs) if part is result else call, part)

        recorder.add(Call(INPUT, INPUT), tensor := self._tensor(batch))
        with torch.no_grad(), Listener(listen):
            self._call(tensor, entered.append)
        return recorder.calls

    def layer_of(self, tensor: str) -> str:
        """The module that was called last."""
        return self._layers[tensor]
