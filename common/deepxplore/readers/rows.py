"""Seeds from a table or a DataFrame: tells the inputs from label and id columns."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.seeds import Seeds
from .arrays import array_seeds, infer_space
from .cells import parse_number
from .files import Entry
from .tables import Table, fold

_LABEL = re.compile(r"labels?|class|target|y|outcome")
_ID = re.compile(r"(.+_)?id|index|row|name|file_?name|file|path|unnamed:_\d+")


def _input_columns(
    header: Sequence[str],
    text: Collection[str],
    width: int | None,
    ignore: Collection[str],
    source: str,
) -> list[str]:
    """Drop the columns that are plainly not inputs; then those that make the width fit."""
    for name in ignore:
        if fold(name) not in map(fold, header):
            raise InputError(f"{source} has no column {name!r} to ignore. Check the name.")
    kept = [name for name in header if fold(name) not in map(fold, ignore)]
    labels = {name for name in kept if _LABEL.fullmatch(fold(name))}
    ids = {name for name in kept if _ID.fullmatch(fold(name))}
    # "y" may be a coordinate and "store_id" a feature, so the models' width decides.
    doubtful = {name for name in kept if fold(name) == "y" or fold(name).endswith("_id")} - set(
        text
    )
    usual = labels | ids
    for dropped in (usual | set(text), (usual | set(text)) - doubtful, usual):
        if width in (None, len(kept) - len(dropped)):
            return [name for name in kept if name not in dropped]
    inputs = [name for name in kept if name not in usual]
    raise InputError(
        f"The models take inputs of shape ({width},), but {source} has shape ({len(inputs)},): "
        f"{', '.join(inputs[:12])}{', ...' if len(inputs) > 12 else ''}. Name the columns that are "
        "not inputs with --ignore-columns, or add the missing ones."
    )


def _row_seeds(
    header: Sequence[str],
    text: Collection[str],
    numbers: Callable[[list[str]], Array],
    width: int | None,
    ignore: Collection[str],
    source: str,
) -> Seeds:
    names = _input_columns(header, text, width, ignore, source)
    if not names:
        raise InputError(f"{source} has only label and id columns. Add the models' inputs.")
    values = numbers(names)
    seeds = array_seeds(values, source, infer_space(values, source, names))
    left_out = ", ".join(name for name in header if name not in set(names))
    return replace(seeds, notes=(f"Columns that are not inputs: {left_out}.",) * bool(left_out))


def table_seeds(file: Entry, width: int | None, ignore: Collection[str]) -> Seeds:
    table = Table(file)
    columns = zip(*(row for _, row in islice(table.rows(), 200)), strict=True)
    text = [
        name
        for name, cells in zip(table.header, columns, strict=False)
        if all(parse_number(cell, mark) is None for cell in cells for mark in ".,")
    ]
    return _row_seeds(table.header, text, table.numbers, width, ignore, table.source)


def frame_seeds(frame: Any, width: int | None, ignore: Collection[str]) -> Seeds:
    import pandas

    frame = frame.rename(columns=str)
    if not frame.columns.is_unique or frame.empty:
        raise InputError("The DataFrame is empty, or has two columns of one name. Correct it.")
    numeric = frame.apply(pandas.to_numeric, errors="coerce").astype(np.float64)

    def numbers(names: list[str]) -> Array:
        values = numeric[names].to_numpy(copy=True)
        for row, column in np.argwhere(~np.isfinite(values))[:1]:
            raise InputError(
                f"The DataFrame: row {frame.index[row]}, column {names[column]!r} holds "
                f"{frame[names[column]].iloc[row]}, which is not a number. Fill it in, or "
                "drop the row."
            )
        return values

    text = [name for name in frame.columns if numeric[name].isna().all()]
    return _row_seeds(list(frame.columns), text, numbers, width, ignore, "the DataFrame")
