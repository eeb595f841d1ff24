"""A row's twins: the same row with every other combination of protected values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from ...core.arrays import Array, any_in_row, differs, largest
from ...core.errors import InputError
from ...core.text import names_in, some_of
from ...readers.choosing import match
from ...readers.seeds import Seeds
from ...spaces import Space
from .constraint import Records
from .relations import Relations

MOST_TWINS = 2000


@dataclass(eq=False)
class TwinRecords(Records):
    """Records whose `protected` columns stay as they are, and that keep a possible twin.

    The columns that `follow` change with the protected ones, in a twin, where the data demands it.
    """

    protected: Sequence[str] = field(kw_only=True)
    follow: Sequence[str] = ()
    name = "twins"

    def _learnt(self, seeds: Seeds, relations: Relations, rows: Array) -> dict[str, Any]:
        space, columns = seeds.space, _positions(self.protected, seeds.space)
        pieces = np.array_split(np.arange(len(seeds)), -(-len(seeds) // len(rows)))
        cells = np.concatenate([seeds.load(piece)[:, columns] for piece in pieces]).T
        values = [np.unique(column[~np.isnan(column)]) for column in cells]
        twins = Twins.learn(space, relations, rows, columns, values, _positions(self.follow, space))
        return relations.to_config() | {"twins": twins.to_config()}

    def _take_up(self, relations: Relations, space: Space) -> None:
        self.twins = Twins(relations, **self.learnt["twins"])
        self._may_rise[self.twins.columns] = self._may_fall[self.twins.columns] = False
        super()._take_up(relations, space)

    @property
    def held_columns(self) -> Sequence[int]:
        return self.twins.columns

    def blocking(self, rows: Array, values: Array, picks: Any = ...) -> Array:
        return self.twins.blocking(rows, self.relations.bins(values)[picks])

    def allows(self, seeds: Array, inputs: Array) -> Array:
        has_twin = any_in_row(self.twins.possible(inputs, self.relations.bins(inputs)))
        return super().allows(seeds, inputs) & (has_twin | ~any_in_row(differs(inputs, seeds)))


def _positions(names: Sequence[str], space: Space) -> list[int]:
    found = match(names := names_in(names), space.feature_names)
    if None in found:
        raise InputError(
            f"The model's inputs have no column {names[found.index(None)]!r}. They are "
            f"{some_of(space.feature_names, 20)}."
        )
    return [*dict.fromkeys(space.columns[name] for name in found if name)]


@dataclass(frozen=True)
class Twins:
    """`columns` are the protected ones, and `values` those that each has in the data.

    Attributes:
        swaps: For columns that follow: [protected bin, follower's column, its bin, its new value].
    """

    relations: Relations
    columns: Sequence[int]
    values: Sequence[Sequence[float]]
    swaps: Sequence[Sequence[float]] = ()

    @classmethod
    def learn(
        cls,
        space: Space,
        relations: Relations,
        rows: Array,
        columns: Sequence[int],
        values: Sequence[Array],
        followers: Sequence[int],
    ) -> "Twins":
        counts = [len(choices) for choices in values]
        if min(counts) < 2 or math.prod(counts) > MOST_TWINS:
            listed = ", ".join(
                f"{space.feature_names[at]} has {n:,}"
                for at, n in zip(columns, counts, strict=True)
            )
            raise InputError(
                f"Each protected column needs two values or more, with at most {MOST_TWINS:,} "
                f"combinations in all, but {listed}. Protect fewer columns, or group their values."
            )
        bins = relations.bins(rows)
        swaps = [
            swap
            for at in columns
            for f in followers
            for swap in _swaps(relations, rows, bins, at, f)
        ]
        return cls(relations, columns, [choices.tolist() for choices in values], swaps)

    def to_config(self) -> dict[str, Any]:
        return {"columns": self.columns, "values": self.values, "swaps": self.swaps}

    @cached_property
    def combinations(self) -> Array:
        return np.array([*product(*self.values)])

    @cached_property
    def _bins(self) -> Array:
        """[combinations, protected columns]."""
        bins, pairs = self.relations.bins, zip(self.columns, self.combinations.T, strict=True)
        return np.column_stack(
            [bins.in_column(at, choices) + bins.starts[at] for at, choices in pairs]
        )

    @cached_property
    def _blocked(self) -> Array:
        """[bins, combinations], packed into bits: what each bin rules out, unless it can follow."""
        ruled_out, bins = self.relations.ruled_out.copy(), self.relations.bins
        if not ruled_out.size:
            return np.zeros((bins.total, -(-len(self._bins) // 8)), np.uint8)
        for protected, _, follower, _ in self.swaps:
            ruled_out[int(follower), int(protected)] = False
        for column in self.columns:
            ruled_out[bins.span(column)] = False
        return np.packbits(ruled_out[:, self._bins].any(axis=2), axis=1)

    def others(self, rows: Array) -> Array:
        """[rows, combinations]: all but each row's own."""
        return np.asarray((rows[:, None, self.columns] != self.combinations).any(axis=2))

    def possible(self, rows: Array, bins: Array) -> Array:
        """Of `others`, those that the data does not rule out for each row."""
        blocked = np.bitwise_or.reduce(self._blocked[bins], axis=1)
        return self.others(rows) & ~np.unpackbits(blocked, axis=1, count=len(self._bins)).view(bool)

    def blocking(self, rows: Array, bins: Array) -> Array:
        """Which of these bins, a row of them for each row, would leave it no possible twin."""
        others = np.packbits(self.others(rows), axis=1)[:, None]
        return ~largest((others & ~self._blocked[bins]) > 0)

    def make(self, rows: Array, combinations: Array) -> Array:
        twins = rows.copy()
        twins[:, self.columns] = self.combinations[combinations]
        bins, moved = self.relations.bins, twins[:, self.columns] != rows[:, self.columns]
        for protected, column, follower, value in self.swaps:
            at = int(column)
            has_it = bins.in_column(at, rows[:, at]) + bins.starts[at] == follower
            twins[has_it & ((self._bins[combinations] == protected) & moved).any(axis=1), at] = (
                value
            )
        return twins


def _swaps(
    relations: Relations, rows: Array, bins: Array, protected: int, follower: int
) -> list[Any]:
    """Each bin that a protected value rules out gives way to the one that is most like it in the
    other columns, as Husband does to Wife.
    """
    spans, swaps = [relations.bins.span(at) for at in (protected, follower)], []
    rest = np.delete(bins, [protected, follower], axis=1)

    def profile(bin_number: int) -> Array:
        counts = np.bincount(
            rest[bins[:, follower] == bin_number].ravel(), minlength=relations.bins.total
        )
        return counts / max(counts.sum(), 1)

    pairs = (
        np.argwhere(relations.ruled_out[*spans])
        if relations.ruled_out.size
        else np.zeros((0, 2), int)
    )
    for value, old in (pairs + [span.start for span in spans]).tolist():
        fits = (bins[:, protected] == value) & ~relations.ruled_out[value, bins[:, follower]]
        if choices := np.unique(bins[fits & ~np.isnan(rows[:, follower]), follower]).tolist():
            # One that another protected value rules out in turn is the likelier counterpart.
            new = min(
                (
                    not relations.ruled_out[spans[0], choice].any(),
                    np.abs(profile(choice) - profile(old)).sum(),
                    choice,
                )
                for choice in choices
            )[2]
            values = np.sort(rows[fits & (bins[:, follower] == new), follower])
            swaps.append([value, follower, old, float(values[len(values) // 2])])
    return swaps
