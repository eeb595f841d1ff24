"""What the seeds show of how a table's columns hang together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...spaces import Space
from ...spaces.binning import Bins

MOST_COLUMNS = 200
_BINS = 12
# A pair of bins is ruled out if chance would give it 3 rows or more, and it has at most 1/50 of
# that many.
_LEAST_EXPECTED, _RARITY = 3, 50
_LEAST_ROWS_PER_VALUE = 4


@dataclass(frozen=True)
class Relations:
    """Which values go together.

    Attributes:
        ties: Groups of columns that determine each other, each with the rows of values that occur.
        ruled_out: [bins, bins]. The pairs that the data all but rules out.
    """

    bins: Bins
    ties: Sequence[tuple[Array, Array]]
    ruled_out: Array

    @classmethod
    def learn(cls, space: Space, rows: Array) -> "Relations":
        bins = Bins.of(space, rows, _BINS)
        if space.size > MOST_COLUMNS:
            return cls(bins, [], np.zeros((0, 0), bool))
        ties = [(group, _distinct(rows[:, group])) for group in _tied_groups(rows)]
        return cls(bins, ties, _ruled_out(bins, bins(rows)))

    def conflicts(self, bins: Array, changed: Array) -> Array:
        """[inputs, columns]: those whose bin is ruled out beside that of a changed column."""
        conflicts = np.zeros(bins.shape, bool)
        for column in np.flatnonzero(changed.any(axis=0)) if self.ruled_out.size else ():
            rows = np.flatnonzero(changed[:, column])
            conflicts[rows] |= self.ruled_out[bins[rows, column, None], bins[rows]]
        return conflicts

    def keeps_ties(self, inputs: Array, changed: Array) -> Array:
        kept = np.ones(len(inputs), bool)
        for columns, occurring in self.ties:
            rows = changed[:, columns].any(axis=1)
            kept[rows] &= np.isin(_keys(inputs[rows][:, columns]), _keys(occurring))
        return kept

    def tied_to(self, column: int, rows: Array) -> list[int]:
        """Its ties, and columns where 10% of the rows each rule out 20% of this one's values."""
        tied = {at for group, _ in self.ties if column in group for at in group.tolist()}
        if self.ruled_out.size:
            counts = np.bincount(self.bins(rows[:50_000]).ravel(), minlength=self.bins.total)
            shares, span = counts / min(len(rows), 50_000), self.bins.span(column)
            binding = shares * (shares[span] @ self.ruled_out[span] >= 0.2)
            by_column = np.add.reduceat(binding, self.bins.starts[:-1])
            tied.update(np.flatnonzero(by_column >= 0.1).tolist())
        return sorted(tied - {column})

    def to_config(self) -> dict[str, Any]:
        return {
            "edges": [edges.tolist() for edges in self.bins.edges],
            "ties": [
                [columns.tolist(), np.where(np.isnan(rows), None, rows).tolist()]  # type: ignore[call-overload]
                for columns, rows in self.ties
            ],
            "ruled_out": np.argwhere(np.triu(self.ruled_out)).tolist(),
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Relations":
        bins = Bins([np.array(edges, float) for edges in config["edges"]])
        size = bins.total if len(bins.edges) <= MOST_COLUMNS else 0
        ruled_out = np.zeros((size, size), bool)
        ruled_out[*np.array(config["ruled_out"], int).reshape(-1, 2).T] = True
        ties = [(np.array(group, int), np.array(rows, float)) for group, rows in config["ties"]]
        return cls(bins, ties, ruled_out | ruled_out.T)


def _keys(rows: Array) -> Array:
    """Each row as one value."""
    rows = np.ascontiguousarray(np.where(np.isnan(rows), np.inf, rows + 0.0))
    return rows.view(f"V{8 * rows.shape[1]}").ravel()


def _distinct(rows: Array) -> Array:
    return rows[np.unique(_keys(rows), return_index=True)[1]]


def _ruled_out(bins: Bins, rows: Array) -> Array:
    from scipy.sparse import csr_array

    starts = np.arange(0, rows.size + 1, rows.shape[1])
    flags = csr_array(
        (np.ones(rows.size, np.float32), rows.ravel(), starts), (len(rows), bins.total)
    )
    together = (flags.T @ flags).toarray()
    expected = np.outer(together.diagonal(), together.diagonal()) / len(rows)
    ruled_out = (expected >= _LEAST_EXPECTED) & (together <= expected / _RARITY)
    for column in range(rows.shape[1]):
        ruled_out[bins.span(column), bins.span(column)] = False
    return ruled_out


def _determines(first: Array, second: Array) -> bool:
    """Whether the first column's codes give the second's, typing errors aside."""
    kinds, others = first.max() + 1, second.max() + 1
    if others > kinds or kinds * _LEAST_ROWS_PER_VALUE > len(first):
        return False
    example = np.empty(kinds, int)
    example[first] = second
    exceptions = int((example[first] != second).sum())
    if 0 < exceptions < len(first) / 2:  # An example may itself be the error.
        pairs, counts = np.unique(first * others + second, return_counts=True)
        most = np.zeros(kinds, int)
        np.maximum.at(most, pairs // others, counts)
        exceptions = len(first) - most.sum()
    # Values that occur once, or a second column that hardly varies, show nothing.
    repeated = second[np.bincount(first)[first] > 1]
    evidence = len(repeated) - np.bincount(repeated).max()
    return bool(evidence >= 20 and exceptions <= evidence / 200)


def _links(rows: Array) -> Iterator[tuple[int, int]]:
    from scipy.stats import rankdata

    codes = [np.unique(column, return_inverse=True)[1] for column in rows.T]
    with np.errstate(all="ignore"):
        together = np.abs(np.atleast_2d(np.corrcoef(rankdata(codes, axis=1))))
    for a, b in combinations(range(len(codes)), 2):
        in_step = together[a, b] > 0.9995 and min(codes[a].max(), codes[b].max()) > 30
        if in_step or _determines(codes[a], codes[b]) or _determines(codes[b], codes[a]):
            yield a, b
    # Neighbouring 0/1 columns with exactly one 1 in every row are a one-hot category.
    is_flag = np.asarray(np.isin(rows, (0, 1)).all(axis=0))
    for start in np.flatnonzero(is_flag).tolist() if len(rows) >= 20 else ():
        end = start + np.append(is_flag[start:], False).argmin()
        for length in np.flatnonzero((rows[:, start:end].cumsum(axis=1) == 1).all(axis=0))[:1]:
            yield from ((start, start + at) for at in range(1, length + 1))


def _tied_groups(rows: Array) -> list[Array]:
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(rows.shape[1]))
    for first, second in _links(rows[: max(2000, 4_000_000 // rows.shape[1] ** 2)]):
        groups.merge(first, second)
    return [np.array(sorted(group)) for group in groups.subsets() if len(group) > 1]
