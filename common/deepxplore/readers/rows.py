"""Seeds from a table or a DataFrame: tells the inputs from label and id columns."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.seeds import Seeds
from .arrays import array_seeds, infer_space
from .cells import is_number
from .files import Entry
from .named import Declared, choose_inputs, has_several
from .tables import Table, fold

_LABEL = re.compile(r"labels?|class|target|y|outcome")
_ID = re.compile(r"(.+_)?id|index|row|name|file_?name|file|path|unnamed:_\d+")


class Wanted(NamedTuple):
    """What the user said of a table's columns."""

    ignore: Collection[str] = ()
    labels: str | None = None

    def label_in(self, header: Sequence[str]) -> list[str]:
        return [name for name in header if self.labels and fold(name) == fold(self.labels)]


def _input_columns(
    header: Sequence[str],
    text: set[str],
    width: int | None,
    ignore: Collection[str],
    source: str,
    declared: Declared | None,
) -> list[str]:
    """Drop the columns that are plainly not inputs; then those that make the width fit."""
    known, ignored = set(map(fold, header)), set(map(fold, ignore))
    for name in ignore:
        if fold(name) not in known:
            raise InputError(f"{source} has no column {name!r} to ignore. Check the name.")
    kept = [name for name in header if fold(name) not in ignored]
    if declared and has_several(declared):
        return choose_inputs(kept, declared, source)
    usual = {name for name in kept if _LABEL.fullmatch(fold(name)) or _ID.fullmatch(fold(name))}
    # "y" may be a coordinate and "store_id" a feature, so the models' width decides.
    doubtful = {name for name in kept if fold(name) == "y" or fold(name).endswith("_id")} - text
    for dropped in (usual | text, (usual | text) - doubtful, usual):
        if width is None and len(dropped) == len(kept):
            raise InputError(f"{source} has only label and id columns. Add the models' inputs.")
        if width in (None, len(kept) - len(dropped)):
            return [name for name in kept if name not in dropped]
    inputs = [name for name in kept if name not in usual]
    raise InputError(
        f"The models take inputs of shape ({width},), but {source} has shape ({len(inputs)},): "
        f"{', '.join(inputs[:12])}{', ...' if len(inputs) > 12 else ''}. Name the columns that are "
        "not inputs with --ignore-columns, or add the missing ones."
    )


def _row_seeds(values: Array, names: list[str], header: Sequence[str], source: str) -> Seeds:
    seeds, inputs = array_seeds(values, source, infer_space(values, source, names)), set(names)
    left_out = ", ".join(name for name in header if name not in inputs)
    return replace(seeds, notes=(f"Columns that are not inputs: {left_out}.",) * bool(left_out))


def table_seeds(
    file: Entry, width: int | None, wanted: Wanted, declared: Declared | None = None
) -> Seeds:
    table = Table(file)
    first = table.cells.head(200)
    text = {name for name, cells in first.items() if len(cells) and not any(map(is_number, cells))}
    label = wanted.label_in(table.header)
    names = _input_columns(
        table.header, text, width, [*wanted.ignore, *label], table.source, declared
    )
    seeds = _row_seeds(table.numbers(names), names, table.header, table.source)
    return (
        replace(seeds, labels=np.array(table.texts(*label)), label_column=label[0])
        if label
        else seeds
    )


def frame_seeds(
    frame: Any, width: int | None, wanted: Wanted, declared: Declared | None = None
) -> Seeds:
    import pandas

    frame = frame.rename(columns=str)
    if not frame.columns.is_unique or frame.empty:
        raise InputError("The DataFrame is empty, or has two columns of one name. Correct it.")
    numeric = frame.apply(pandas.to_numeric, errors="coerce").astype(np.float64)
    header, text = list(frame.columns), set(numeric.columns[numeric.isna().all()])
    label = wanted.label_in(header)
    names = _input_columns(header, text, width, [*wanted.ignore, *label], "the DataFrame", declared)
    values = numeric[names].to_numpy(copy=True)
    for row, column in np.argwhere(~np.isfinite(values))[:1]:
        raise InputError(
            f"The DataFrame: row {frame.index[row]}, column {names[column]!r} holds "
            f"{frame[names[column]].iloc[row]}, which is not a number. Fill it in, or drop the row."
        )
    seeds = _row_seeds(values, names, header, "the DataFrame")
    return (
        replace(seeds, labels=frame[label[0]].to_numpy(str), label_column=label[0])
        if label
        else seeds
    )
