"""True answers from a file or from memory, as the user wrote them: one per seed, or None."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ..core.errors import InputError, reading
from ..core.files import must_exist
from ..core.text import some_of
from . import limits
from .arrays import array_names, read_keyed, read_npy
from .cells import parse_number
from .files import entry
from .idx import read_idx
from .sources import KEYED, is_idx, split_key
from .tables import Table, decode_text, fold

_USUAL_NAMES = ("label", "labels", "class", "target", "y", "y_test", "test_y", "test_labels")
_REMEDY = "Give one label per seed in their order, or a table of file names and labels."


def read_labels(source: Any, names: Sequence[int] | Sequence[str]) -> list[Any]:
    what = str(source) if isinstance(source, str | Path) else "The labels"
    with reading(what, "labels", _REMEDY):
        given = _from_file(*split_key(source), names) if isinstance(source, str | Path) else source
        if isinstance(given, Mapping):
            return _by_name(given, names, what)
        values = np.asarray(given, None if hasattr(given, "dtype") else object)
        if values.ndim == 2 and values.shape[1] > 1 and np.allclose(values.sum(axis=1).tolist(), 1):
            values = values.argmax(axis=1)
        if values.size != len(names):
            raise InputError(
                f"{what} has {values.size:,} labels, but there are {len(names):,} seeds. {_REMEDY}"
            )
        return values.ravel().tolist()


def _from_file(path: Path, key: str | None, names: Sequence[Any]) -> Any:
    suffix, file = must_exist(path).suffix.lower(), entry(path)
    if suffix == ".npy":
        return read_npy(path)
    if suffix in KEYED:
        usual = (name for name in array_names(path) if fold(name) in _USUAL_NAMES)
        return read_keyed(path, key or next(usual, None))[1][:]
    if not path.stat().st_size:
        raise InputError(f"{path} is empty. {_REMEDY}")
    if is_idx(file):
        return read_idx(file)
    if suffix == ".json":
        return json.loads(decode_text(file.read(limits.MAX_TABLE_BYTES), path))
    return _from_table(Table(file, headerless=True), names)


def _from_table(table: Table, names: Sequence[Any]) -> Any:
    rows = [[cell.strip() for cell in cells] for _, cells in table.rows()]
    known = {alias for name in names if isinstance(name, str) for alias in _aliases(name)}
    if known and len(table.header) == 1:  # ImageNet's lists have a space before the label.
        split = [row[0].rsplit(None, 1) for row in rows]
        rows = (
            split if any(len(row) == 2 and _aliases(row[0])[0] in known for row in split) else rows
        )
    width = max(map(len, rows))
    columns = [[row[at] if at < len(row) else "" for row in rows] for at in range(width)]
    matches = [sum(_aliases(cell)[0] in known for cell in column) for column in columns]
    key = matches.index(max(matches)) if width > 1 and max(matches) else None
    others = [column for at, column in enumerate(columns) if at != key]
    named = [column for column in others if fold(column[0]) in _USUAL_NAMES]
    if len(named or others) != 1:
        raise InputError(f"{table.source} has several columns. Call one of them 'label'.")
    cells = (named or others)[0]
    if table.decimal == ",":
        cells = [str(n) if (n := parse_number(cell, ",")) is not None else cell for cell in cells]
    if key is not None:
        return _without_conflicts(columns[key], cells, table.source)
    has_header = bool(named) or (len(cells) == len(names) + 1 and cells.count(cells[0]) == 1)
    return cells[has_header:]


def _without_conflicts(keys: Sequence[str], labels: Sequence[str], source: str) -> dict[str, str]:
    by_key: dict[str, str] = {}
    for key, label in zip(keys, labels, strict=True):
        if key and by_key.setdefault(key, label) != label:
            raise InputError(f"{source} gives {key} two labels. Remove one.")
    return by_key


def _aliases(name: str) -> list[str]:
    """A file's path, its name, and that without its ending."""
    path = PurePosixPath(name.replace("\\", "/"))
    return [path.name, str(path), path.stem]


def _by_name(given: Mapping[Any, Any], names: Sequence[Any], what: str) -> list[Any]:
    """A listed path may start in a folder above the seeds, or leave their folders out."""
    by_ending: dict[str, set[Any]] = {}
    for key, label in given.items():
        parts = PurePosixPath(_aliases(str(key))[1]).parts
        for start in range(len(parts)):
            by_ending.setdefault("/".join(parts[start:]), set()).add(label)
    listed = {_aliases(str(key))[1]: label for key, label in given.items()}
    labels = []
    for name in map(str, names):
        file, path, stem = _aliases(name)
        below = by_ending.get(path, set())
        fallback = next(iter(below)) if len(below) == 1 else listed.get(file, listed.get(stem))
        labels.append(listed.get(path, fallback))
    if all(label is None for label in labels):
        raise InputError(f"{what} names none of the seeds, such as {some_of(names, 3)}. {_REMEDY}")
    return labels
