"""Finds the columns of a table that no function reads, so that a run never stores them.

Equal answers without a column prove little, as it may decide only rare rows. So a column also
counts as read if a function asks for it by name, uses one of its cells, or fails without them.
"""

import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..models.adapters.base import named_tensors
from ..models.adapters.function import Function
from ..models.loading import Loaded
from .reading import Consumer

Functions = Sequence[Callable[[Any], Any]]
_PROBE_ROWS = 256
_EXTREMES = (-1e15, 1e15)


class _Sealed:
    """Stands in a cell, and notes any use, since a function may swallow the error."""

    was_used = False

    def _use(self, *others: Any) -> Any:
        self.was_used = True
        raise TypeError("this cell is not to be read")

    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = __bool__ = __float__ = __repr__ = _use


def functions_among(models: Sequence[Consumer]) -> Functions:
    adapters = (model.adapter for model in models if isinstance(model, Loaded))
    return [adapter.source for adapter in adapters if type(adapter) is Function]


def answers(functions: Functions, frame: Any) -> list[Array] | None:
    """All that the functions return. None if one fails."""
    with suppress(Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = [function(frame.copy()) for function in functions]
        parts = (part for one in results for part in named_tensors(one).values() or [one])
        return [np.array(part.tolist() if hasattr(part, "detach") else part) for part in parts]
    return None


def unread_columns(
    functions: Functions, frame: Any, needed: Collection[str]
) -> tuple[list[str], list[str]]:
    """Those that can be left out, and those that must be there but can be empty."""
    import pandas

    # Cells are also combined anew, as the search does, to reach more of a function's branches.
    mixed = {
        name: frame[name].sample(_PROBE_ROWS, replace=True, random_state=at).array
        for at, name in enumerate(frame)
    }
    rows = pandas.concat([frame, pandas.DataFrame(mixed)], ignore_index=True)
    asked = set(needed)
    if (expected := answers(functions, _watched(rows, asked))) is None:
        rows, expected = frame, answers(functions, _watched(frame, asked))
    if expected is None:
        return [], []
    names = [name for name in frame if name not in asked]
    few = rows.tail(_PROBE_ROWS)
    on_few = answers(functions, few)
    if not _ignored(functions, few, names, on_few):
        names = [name for name in names if _ignored(functions, few, [name], on_few)]
    if len(rows) > len(few) and not _ignored(functions, rows, names, expected):
        names = [name for name in names if _ignored(functions, rows, [name], expected)]
    if len(names) == frame.shape[1]:  # A row needs a column, and this one tells least of anyone.
        names.remove(frame.nunique().idxmin())
    if _equal(answers(functions, rows.drop(columns=names)), expected):
        return names, []
    if _equal(answers(functions, _filled(rows, names, np.nan)), expected):
        return [], names
    return [], []


def padded_columns(functions: Functions, frame: Any) -> list[str]:
    """Where a function takes "Paris" for any unknown word, but knows " Paris"."""

    def knows(function: Callable[[Any], Any], name: str, padding: str) -> bool:
        known, unknown = (
            answers([function], frame.assign(**{name: start + frame[name]}))
            for start in (padding, "?")
        )
        return known is not None and not _equal(known, unknown)

    texts = [name for name in frame if frame[name].map(type).eq(str).any()]
    return [
        name
        for name in texts
        if any(knows(each, name, " ") and not knows(each, name, "") for each in functions)
    ]


def _watched(frame: Any, asked: set[str]) -> Any:
    """The frame, which adds to `asked` each column that is taken from it or from its copies."""
    import pandas

    class Watched(pandas.DataFrame):
        @property
        def _constructor(self) -> type:
            return Watched

        def __getitem__(self, key: Any) -> Any:
            keys = key if isinstance(key, list) else [key]
            asked.update(name for name in keys if isinstance(name, str))
            return super().__getitem__(key)

    return Watched(frame)


def _ignored(functions: Functions, frame: Any, names: Sequence[str], expected: Any) -> bool:
    sealed = _Sealed()
    # A function that picks columns by their type would pass over sealed numbers.
    numbers = [name for name in names if frame[name].dtype.kind in "iuf"]
    trials = [(names, sealed), (names, np.nan), *((numbers, value) for value in _EXTREMES)]
    results = (answers(functions, _filled(frame, *trial)) for trial in trials if trial[0])
    return all(_equal(result, expected) for result in results) and not sealed.was_used


def _filled(frame: Any, names: Sequence[str], value: Any) -> Any:
    return frame.assign(**{name: np.full(len(frame), value) for name in names})


def _equal(first: list[Array] | None, second: list[Array] | None) -> bool:
    if first is None or second is None or len(first) != len(second):
        return False
    with suppress(TypeError):  # A sealed cell was returned.
        pairs = zip(first, second, strict=True)
        return all(np.array_equal(a, b, a.dtype.kind == b.dtype.kind == "f") for a, b in pairs)
    return False
