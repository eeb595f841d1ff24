"""Any function from a NumPy batch to a row of outputs per input."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.devices import Device
from ...core.hashing import stable_hash
from ...spaces import Space
from .activations import split, with_layers
from .base import Adapter, Loading, Pass, call_with, named_tensors


class Function(Adapter):
    """Of a table it gets an array, or a DataFrame if it fails on that."""

    opaque = takes_missing = True
    _space: Space | None = None
    _asked_device: str | Device = "auto"

    def __init__(self, source: Any, loading: Loading) -> None:
        super().__init__(source, loading)
        self._hash = stable_hash(source)
        tags = getattr(getattr(source, "__self__", None), "__sklearn_tags__", None)
        self.loss = str(tags().estimator_type) if tags else ""

    @staticmethod
    def recognises(source: Any) -> bool:
        return callable(source)

    def fingerprint(self) -> str:
        """Of its code and of the values that it holds, as they were before its first call."""
        return self._hash

    def place(self, device: str | Device) -> None:
        super().place(device)
        self._asked_device = device

    def set_space(self, space: Space) -> None:
        self._space, self.takes_tables = space, space.has_text

    def needs_text(self, numbers: Array) -> bool:
        for rows in (numbers[:8], numbers[~np.isnan(numbers).any(axis=1)][:8].astype(np.float32)):
            with suppress(Exception):
                self.source(rows.copy())
                return False
        return True

    def settled(self, example: Callable[[], Any]) -> Adapter:
        from .jax import traced

        if self._space and self._space.form.constraint:  # It gets no array to trace.
            return self
        if self._space and self._space.types and not self.takes_tables:
            self.takes_tables = self.needs_text(example()) and self._takes_a_frame(example())
        if self.takes_tables:
            self.most_rows = 2**14
            return self
        return traced(self, example(), self._asked_device)

    def _takes_a_frame(self, rows: Array) -> bool:
        with suppress(Exception):
            return bool(self._space) and self.source(self._space.frame(rows)) is not None  # type: ignore[union-attr]
        return False

    def run(self, batch: Any) -> Pass:
        def copied(values: Array) -> Array:  # It may change them.
            return np.array(values, order="C")

        given = (
            {name: copied(batch[name]) for name in batch}
            if isinstance(batch, dict)
            else copied(batch)
        )
        native = self._space.form.native(batch) if self._space else None
        native = self._space.frame(batch) if self._space and self.takes_tables else native
        result, activations = split(call_with(self.source, given if native is None else native))
        rows = len(next(iter(named_tensors(given).values())))
        if isinstance(result, list) and len(result) == rows and hasattr(result[0], "shape"):
            result = np.array(
                [_array(row) for row in result]
            )  # A row per input, not an output each.
        returned = {
            name: _array(tensor) for name, tensor in named_tensors(_lists_as_arrays(result)).items()
        }
        layers = {name: _array(tensor) for name, tensor in activations.items()}
        outputs = {name: values for name, values in returned.items() if values.dtype.kind in "fiub"}
        returned |= {name: values for name, values in layers.items() if values.dtype.kind != "f"}
        return with_layers(
            Pass(outputs, returned=returned), layers, batch, self.loading.exclude_layers
        )


class Subclassed(Function):
    """A user's subclass of `Model`, which takes raw inputs and knows its own hash."""

    rescales = True

    def __init__(self, model: Any) -> None:
        Adapter.__init__(self, model.scores, Loading(model.name))
        self._hash = model.fingerprint()


def _lists_as_arrays(result: Any) -> Any:
    if isinstance(result, list) and not named_tensors(result):
        return np.array(result)
    if isinstance(result, dict):
        return {name: _lists_as_arrays(item) for name, item in result.items()}
    return tuple(map(_lists_as_arrays, result)) if type(result) is tuple else result


def _array(values: Any) -> Array:
    """A copy, since a function may hand out the same buffer again."""
    array = np.array(values.detach().cpu().numpy() if hasattr(values, "detach") else values)
    is_text = array.dtype.kind in "US" or (
        array.dtype.kind == "O" and isinstance(array.flat[0], str)
    )
    return array if is_text or array.dtype.kind in "fiub" else array.astype(np.float32)
