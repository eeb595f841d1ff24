"""A row's twins: the same row with every other combination of protected values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, product
from typing import Any

import msgspec
import numpy as np

from ...core.arrays import Array, any_in_row, differs, largest
from ...core.errors import InputError
from ...core.text import names_in, some_of
from ...readers.choosing import match
from ...readers.seeds import Seeds
from ...spaces import Space
from .attributes import Attribute, columns_called, flag_columns, one_hot_groups, one_hot_levels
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
        space = seeds.space
        columns, groups = protected_columns(self.protected, space, rows)
        pieces = np.array_split(np.arange(len(seeds)), -(-len(seeds) // len(rows)))
        cells = np.concatenate([seeds.load(piece)[:, columns] for piece in pieces])
        values = [np.unique(column[~np.isnan(column)]).tolist() for column in cells.T]
        one_hot = [
            Attribute(name, group, one_hot_levels(cells[:, [*map(columns.index, group)]]))
            for name, group in groups.items()
        ]
        bins, followers = relations.bins(rows), positions(self.follow, space)
        twins = Twins(relations, columns, values, one_hot=one_hot)
        _check_counts(twins.attributes(space.feature_names))
        swaps = [
            swap
            for protected, follower in product(columns, followers)
            for swap in _swaps(relations, rows, bins, protected, follower)
        ]
        return relations.to_config() | {"twins": replace(twins, swaps=swaps).to_config()}

    def _take_up(self, relations: Relations, space: Space) -> None:
        self.twins = Twins.from_config(relations, self.learnt["twins"])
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


def protected_columns(
    names: Sequence[str], space: Space, rows: Array
) -> tuple[list[int], dict[str, list[int]]]:
    """Their positions, and the one-hot groups among them. A group is protected as a whole."""
    flags, columns = flag_columns(space, rows), []
    for name in names_in(names):
        called = [space.columns[column] for column in columns_called(name, space.feature_names)]
        columns += [at for at in called if at in flags] or positions([name], space)
    columns = [*dict.fromkeys(columns)]
    every = one_hot_groups(space, rows, related=columns)
    groups = {name: group for name, group in every.items() if {*group} & {*columns}}
    return [*dict.fromkeys(chain(columns, *groups.values()))], groups


def _check_counts(attributes: Sequence[Attribute]) -> None:
    counts = [len(attribute.levels) for attribute in attributes]
    if min(counts) < 2 or math.prod(counts) > MOST_TWINS:
        listed = ", ".join(f"{one.name} has {len(one.levels):,}" for one in attributes)
        raise InputError(
            f"Each protected column needs two values or more, with at most {MOST_TWINS:,} "
            f"combinations in all, but {listed}. Protect fewer columns, or group their values."
        )


def positions(names: Sequence[str], space: Space) -> list[int]:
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
        one_hot: The attributes that take several of the columns.
    """

    relations: Relations
    columns: Sequence[int]
    values: Sequence[Sequence[float]]
    swaps: Sequence[Sequence[float]] = ()
    one_hot: Sequence[Attribute] = ()

    @classmethod
    def from_config(cls, relations: Relations, config: Mapping[str, Any]) -> "Twins":
        one_hot = msgspec.convert(config.get("one_hot", []), list[Attribute])
        return cls(relations, config["columns"], config["values"], config["swaps"], one_hot)

    def to_config(self) -> dict[str, Any]:
        config = {"columns": self.columns, "values": self.values, "swaps": self.swaps}
        return config | {"one_hot": msgspec.to_builtins(self.one_hot)} if self.one_hot else config

    def attributes(self, names: Sequence[str] = ()) -> list[Attribute]:
        """`names` are those of the table's columns."""
        grouped = {at for attribute in self.one_hot for at in attribute.columns}
        plain = [
            Attribute(names[at] if names else "", [at], [[value] for value in values])
            for at, values in zip(self.columns, self.values, strict=True)
            if at not in grouped
        ]
        return [*plain, *self.one_hot]

    @cached_property
    def combinations(self) -> Array:
        """[combinations, protected columns], each with one level of every attribute."""
        attributes = self.attributes()
        order = [at for attribute in attributes for at in attribute.columns]
        choices = product(*(attribute.levels for attribute in attributes))
        return np.array([[*chain(*levels)] for levels in choices])[
            :, [*map(order.index, self.columns)]
        ]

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
        """[rows, combinations]: all but the one that each row has."""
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
