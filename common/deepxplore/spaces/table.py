"""Rows of a table, saved as a JSON object of their cells."""

import json
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..core.arrays import Array
from .columns import Column
from .form import Form

_MOST_SHOWN = 500


class TableForm(Form):
    suffix = ".json"

    def encode(self, values: Array) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self._cells(values)), indent=1) + b"\n"

    def decode(self, path: Path) -> Array:
        space, row = self.space, json.loads(path.read_text("utf-8-sig"))
        self._check_length(len(row))
        values = np.zeros(space.size, space.dtype)
        for name, cell in row.items():
            values[space.columns[name]] = space.column_types[space.columns[name]].value(cell)
        return values

    def row(self, values: Array) -> list[str]:
        return (
            [self._text(*cell) for cell in enumerate(values)] if len(values) <= _MOST_SHOWN else []
        )

    def _cells(self, values: Array) -> dict[str, Any]:
        cells = map(Column.cell, self.space.column_types, values.tolist())
        return dict(zip(self.space.names, cells, strict=True))

    def _check_length(self, length: int) -> None:
        if length != self.space.size:
            raise ValueError(f"it has {length} features, not {self.space.size}")


class SparseForm(TableForm):
    """Wide rows of flags, of which only those that are set are saved."""

    has_one_unit = False

    def _cells(self, values: Array) -> dict[str, Any]:
        names, types = self.space.names, self.space.column_types
        present = np.flatnonzero(values).tolist()
        return {names[at]: types[at].cell(float(values[at])) for at in present}

    def _check_length(self, length: int) -> None:
        """Any number of flags may be set."""
