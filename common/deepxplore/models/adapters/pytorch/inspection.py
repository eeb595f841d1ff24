"""Looks inside a PyTorch module.

It listens to functions, not to modules, since activations and sums are often plain function calls.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ....core.arrays import Array
from ..base import named_tensors
from ..calls import Call
from ..engines.torch import Torch, to_numpy
from ..inspection import INPUT, PRECISIONS, Inspector, row_by_row
from .calls import record_calls

_MOVES = ("cat", "clone", "contiguous", "flatten", "reshape", "to", "pad", "as_tensor")


class _Listener(TorchFunctionMode):
    def __init__(self, record: Callable[[str, Any], Any]) -> None:
        super().__init__()
        self._record = record

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result, name = func(*args, **kwargs or {}), getattr(func, "__name__", "").partition(".")[0]
        if not torch.is_tensor(result) or name in _MOVES or "dropout" in name:
            return result
        in_place = any(result is own for own in args)
        is_view = not in_place and any(_share_memory(result, own) for own in args)
        return result if is_view else self._record(name, result)


def _share_memory(first: Any, second: Any) -> bool:
    if not torch.is_tensor(second):
        return False
    return bool(first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr())


Enter = Callable[[str], None]


class TorchInspector(Inspector):
    """Args:
    call: Runs the model on tensors, and tells its second argument of each module that it enters.
    types: Those of the model's weights.
    """

    lists_calls = True

    def __init__(
        self,
        call: Callable[[Any, Enter], Any],
        engine: Torch,
        types: Iterable[Any],
        rows: int | None = None,
    ) -> None:
        super().__init__()
        self._call, self._tensor, self.rows = call, engine.tensor, rows
        names = {str(own).removeprefix("torch.") for own in types}
        self.precision = next((own for own in PRECISIONS[::-1] if own in names), "float32")
        self._layers: dict[str, str] = {}

    def run(
        self, batch: Any, wanted: Collection[str] | None = None, forced: Mapping[str, Array] = {}
    ) -> dict[str, Array]:
        if self.rows is None:
            return self._run(batch, wanted, forced)
        return row_by_row(
            lambda own, values: self._run(own.get(None, own), wanted, values),
            batch,
            forced,
            self.rows,
        )

    def _run(
        self, batch: Any, wanted: Collection[str] | None, forced: Mapping[str, Array]
    ) -> dict[str, Array]:
        rows = len(next(iter(named_tensors(batch).values())))
        tensors: dict[str, Array] = {}
        seen: list[str] = []
        entered = [INPUT]

        def record(function: str, result: Any) -> Any:
            if not result.is_floating_point() or result.shape[:1] != (rows,):
                return result
            seen.append(name := f"{len(seen)}:{function}" if function else INPUT)
            self._layers[name] = entered[-1]
            if wanted is None or name in wanted:
                tensors[name] = np.array(to_numpy(result), np.float32)
            # In place, since the function's caller may go on with its own argument.
            return (
                result.copy_(torch.from_numpy(np.array(forced[name]))) if name in forced else result
            )

        with torch.no_grad():
            if isinstance(batch, dict):
                given = {name: self._tensor(own) for name, own in batch.items()}
            else:
                given = record("", self._tensor(batch))
            with _Listener(record):
                results = self._call(given, entered.append)
            before = len(seen)
            for result in named_tensors(results).values():
                record("output", result.clone())
        self.outputs = seen[before:]
        return tensors

    def calls(self, batch: Array, wanted: Collection[int] | None = None) -> list[Call]:
        return record_calls(self._call, self._tensor(batch), wanted)

    def layer_of(self, tensor: str) -> str:
        """The module that was called last."""
        return self._layers[tensor]
