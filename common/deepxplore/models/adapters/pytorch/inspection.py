"""Looks inside a PyTorch module.

It listens to functions, not to modules, since activations and sums are often plain function calls.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from ....core.arrays import Array, Generator
from ..activations import reason_to_skip
from ..base import named_tensors
from ..calls import Call, Recorder, Window, replaced
from ..engines.torch import Listener, Torch, to_numpy
from ..inspection import INPUT, Grid, Inspector, coarsest, row_by_row
from ..nested import leaves, mapped, row_count

_MOVES = ("cat", "clone", "contiguous", "flatten", "reshape", "to", "pad", "as_tensor")
_ELEMENTWISE = {
    *("add", "iadd", "radd", "sub", "isub", "rsub", "neg", "batch_norm", "cat", "concat", "pad"),
    *("flatten", "reshape", "view", "permute", "transpose", "squeeze", "unsqueeze", "getitem"),
    *("clone", "contiguous", "to", "float", "dropout", "dropout2d", "feature_dropout", "slice"),
}
_READS_NO_VALUES = {
    *("get", "size", "sym_size", "dim", "ndimension", "len", "numel", "nelement", "stride"),
    *("is_contiguous", "is_floating_point", "is_complex", "assert_tensor_metadata", "hash"),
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
    if name in _ELEMENTWISE or (scales and not kwargs.get("rounding_mode")):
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
    return torch.is_tensor(second) and _memory(first) == _memory(second)


def _memory(tensor: Any) -> int:
    tensor = getattr(tensor, "qdata", tensor)  # A weight of torchao only wraps its integers.
    return int(tensor.untyped_storage().data_ptr())


class _Calls:
    """Records calls until values take a way that the record cannot show.

    That is an assignment such as `h[h < t] = 0`, a change through another view of a tensor, or a
    way out to Python, where values may decide what runs next.
    """

    def __init__(self, first: Any, wanted: Collection[int] | None) -> None:
        self.recorder, self.entered = Recorder(to_numpy, wanted), [INPUT]
        self.recorder.add(Call(INPUT, INPUT), first)
        self._last_writes: dict[int, int] = {}
        self._ended = False

    def listen(self, name: str, function: Any, args: Any, kwargs: Any, result: Any) -> None:
        recorder, name = self.recorder, name.strip("_")
        given = [*filter(torch.is_tensor, leaves((args, kwargs)))]
        parts = [*filter(torch.is_tensor, leaves(result))]
        if self._ended or (not parts and name in _READS_NO_VALUES):
            return
        tensors = [tensor for tensor in given if recorder.giver(tensor) is not None]
        sources, is_stale = [*map(recorder.giver, tensors)], any(map(self._is_stale, given))
        if is_stale or (tensors and not parts):
            what = "change in place" if is_stale or name == "setitem" else name
            recorder.add(Call(self.entered[-1], what, sources=[0]), torch.zeros(1, 0))
            self._ended = True
            return
        again = partial(_again, function, (args, kwargs), tensors)
        keeps_values = name in (*_MOVES, "float") or "dropout" in name
        for part in parts if tensors else ():
            if not keeps_values and any(part is tensor for tensor in given):
                self._last_writes[_memory(part)] = len(recorder.calls)
            call = Call(self.entered[-1], name, sources=sources, again=again)
            is_known = part is result and part.dtype in (torch.float32, torch.float64)
            recorder.add(_described(call, args, kwargs) if is_known else call, part)

    def _is_stale(self, tensor: Any) -> bool:
        return (self.recorder.giver(tensor) or 0) < self._last_writes.get(_memory(tensor), 0)


class TorchInspector(Inspector):
    """Args:
    call: Runs the model on tensors, and tells its second argument of each module that it enters.
    types: Those of the model's weights.
    weights: What is computed from these alone is no inner tensor.
    twin: Gives what `jittered` does.
    """

    lists_calls = True

    def __init__(
        self,
        call: Callable[[Any, Callable[[str], None]], Any],
        engine: Torch,
        types: Iterable[Any],
        weights: Iterable[Any],
        rows: int | None = None,
        twin: Callable[[Generator], Inspector] | None = None,
    ) -> None:
        super().__init__()
        self._call, self._tensor, self.rows = call, engine.tensor, rows
        self.precision = coarsest({str(dtype).removeprefix("torch.") for dtype in types})
        self._layers: dict[str, str] = {}
        self._weights, self._twin, self.can_jitter = [*weights], twin, twin is not None

    def jittered(self, rng: Generator) -> Inspector:
        return self._twin(rng) if self._twin else super().jittered(rng)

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
        fixed = WeakIdKeyDictionary()  # type: ignore[no-untyped-call, unused-ignore]
        for weight in self._weights:
            fixed[weight] = True

        def record(function: str, result: Any) -> None:
            real = result.dequantize() if result.is_quantized else result
            if reason_to_skip(real, rows):
                return
            seen.append(name := f"{len(seen)}:{function}" if function else INPUT)
            self._layers[name] = entered[-1]
            if result.is_quantized:
                kind = str(result.dtype).removeprefix("torch.q")
                self.grids[name] = Grid.of(result.q_scale(), result.q_zero_point(), np.dtype(kind))
            if wanted is None or name in wanted:
                tensors[name] = torch.empty(real.shape, dtype=torch.float32).copy_(real).numpy()
            if name in forced:  # In place, since the caller may go on with its argument.
                result.copy_(torch.from_numpy(np.require(forced[name], requirements="W")))

        def listen(name: str, function: Any, args: Any, kwargs: Any, result: Any) -> None:
            given = [*filter(torch.is_tensor, leaves((args, kwargs)))]
            is_fixed = bool(given) and all(map(fixed.get, given))
            if torch.is_tensor(result):
                fixed[result] = is_fixed
            if not is_fixed and _computes(name, args, result):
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
        calls = _Calls(tensor := self._tensor(batch), wanted)
        with torch.no_grad(), Listener(calls.listen):
            self._call(tensor, calls.entered.append)
        return calls.recorder.calls

    def layer_of(self, tensor: str) -> str:
        """The module that was called last."""
        return self._layers[tensor]
