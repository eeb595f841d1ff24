"""Cuts each column of a table into a few bins, and numbers the bins of all columns in one row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Array
from .base import Space


@dataclass(frozen=True)
class Bins:
    """A bin runs from its edge up to the next. Each column's last bin holds its missing values."""

    edges: Sequence[Array]

    @classmethod
    def of(cls, space: Space, rows: Array, count: int, most_categories: int = 200) -> "Bins":
        """About `count` bins of equal size. A frequent value, or a category, gets one to itself."""
        edges = []
        for column, values in zip(space.column_types, rows.T, strict=True):
            distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            if column.kind == "category" and len(column.categories) <= most_categories:
                distinct = np.arange(len(column.categories), dtype=float)
            elif len(distinct) > count:
                before = np.cumsum(counts) - counts
                starts = np.diff(before * count // counts.sum(), prepend=-1) > 0
                heavy = counts > counts.sum() / (2 * count)
                distinct = distinct[starts | heavy | np.roll(heavy, 1)]
            edges.append(distinct if len(distinct) else np.zeros(1))
        return cls(edges)

    @cached_property
    def starts(self) -> Array:
        """The number of each column's first bin, and then the total."""
        return np.cumsum([0, *(len(edges) + 1 for edges in self.edges)])

    @property
    def total(self) -> int:
        return int(self.starts[-1])

    def span(self, column: int) -> slice:
        return slice(self.starts[column], self.starts[column + 1])

    def in_column(self, column: int, values: Array) -> Array:
        edges = self.edges[column]
        bins = np.maximum(np.searchsorted(edges, values, "right") - 1, 0)
        return np.where(np.isnan(values), len(edges), bins)

    def __call__(self, rows: Array) -> Array:
        bins, columns = np.empty(rows.shape[::-1], np.intp), np.ascontiguousarray(rows.T)
        for at, edges in enumerate(self.edges):
            bins[at] = edges[1:].searchsorted(columns[at], "right")
        bins += np.isnan(columns)  # NaN sorts last, and its bin is the next.
        return bins.T + self.starts[:-1]
