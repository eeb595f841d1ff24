"""Rows of a table, with a rule for each column."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, Generator, dot
from ..core.errors import InputError
from ..readers.tables import fold
from ..spaces import Space
from .base import Constraint, Move, Passes, greedy_move, undo_pieces
from .rules import Rule, load_rules


@dataclass(eq=False)
class Features(Constraint):
    """Each column keeps to its `Rule`. Columns without one move within the seeds' own range.

    Attributes:
        rules: A `Rule` or a dict of its fields by column name, or the path of a features file.
    """

    rules: Mapping[str, Any] | str | Path = field(default_factory=dict, repr=False)
    name = "features"
    wider = "rules that leave more columns free"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.from_file = isinstance(self.rules, str | Path)
        self._source = str(self.rules) if self.from_file else "The rules"
        self.declared = self.rules = load_rules(self.rules)
        self._may_rise = self._may_fall = np.ones(0, bool)
        self._groups: list[Array] = []

    def bind(self, space: Space) -> Self:
        if len(space.shape) != 1:
            raise InputError(
                f"The features constraint needs rows of a table, but the seeds have shape "
                f"{space.shape}. Use lighting, occlusion, blackout or linf."
            )
        rules = self.rules_by_column(space)
        low, high, grid, scale = (
            np.array(np.broadcast_to(values, space.shape), float)
            for values in (space.low, space.high, space.grid, space.scale)
        )
        groups: dict[str, list[int]] = {}
        for column, rule in enumerate(rules):
            if rule.group:
                groups.setdefault(rule.group, []).append(column)
                rule = Rule(min=0, max=1, integer=True)
            low[column] = low[column] if rule.min is None else rule.min
            high[column] = high[column] if rule.max is None else rule.max
            grid[column] = grid[column] if rule.integer is None else rule.integer
        low = np.where(grid == 1, np.ceil(low), low)
        high = np.where(grid == 1, np.floor(high), high)
        frozen = np.array([rule.frozen for rule in rules])
        if (empty := (low > high) & ~frozen).any():
            column = int(empty.argmax())
            least, most = (np.broadcast_to(x, space.shape)[column] for x in (space.low, space.high))
            raise InputError(
                f"{self._source}, feature {space.feature_names[column]!r}: its range leaves no "
                f"value, since the seeds' own runs from {least:g} to {most:g}. Give both min and "
                "max."
            )
        for group, columns in groups.items():
            if len(columns) < 2:
                raise InputError(
                    f"{self._source}: group {group!r} has one column. Check its spelling."
                )
            frozen[columns] = frozen[columns].any()
        if frozen.all():
            raise InputError(f"{self._source}: every column is frozen. Let at least one change.")

        kind = "table" if space.kind == "sparse" else space.kind
        bound = super().bind(replace(space, kind=kind, low=low, high=high, grid=grid, scale=scale))
        bound._may_rise = ~frozen & [rule.direction != "decrease" for rule in rules]
        bound._may_fall = ~frozen & [rule.direction != "increase" for rule in rules]
        bound._groups = [np.array(columns) for columns in groups.values()]
        return bound

    def rules_by_column(self, space: Space) -> list[Rule]:
        columns = {fold(name): column for column, name in enumerate(space.feature_names)}
        rules: dict[int, Rule] = {}
        for name, rule in self.declared.items():
            column = space.columns.get(name, columns.get(fold(name)))
            if column is None or column in rules:
                cause = (
                    "the seeds have no such column" if column is None else "it is declared twice"
                )
                raise InputError(
                    f"{self._source}, feature {name!r}: {cause}. The seeds' columns start with "
                    f"{', '.join(space.feature_names[:6])}."
                )
            rules[column] = rule
        return [rules.get(column, Rule()) for column in range(space.size)]

    def bounds(self, seeds: Array) -> tuple[Array, Array]:
        low, high = super().bounds(seeds)
        low, high = np.where(self._may_fall, low, seeds), np.where(self._may_rise, high, seeds)
        for columns in self._groups:
            flags = seeds[:, columns]
            one_hot = (np.isin(flags, (0, 1)).all(axis=1) & (flags.sum(axis=1) == 1))[:, None]
            low[:, columns] = np.where(one_hot, low[:, columns], flags)
            high[:, columns] = np.where(one_hot, high[:, columns], flags)
        return low, high

    def project(self, seeds: Array, inputs: Array) -> Array:
        return inputs  # The bounds and `snap` hold every rule.

    def snap(self, seeds: Array, inputs: Array) -> Array:
        space = self.space
        rounded = np.where(space.grid == 1, np.rint(inputs), space.snap(seeds, inputs))
        values = np.clip(rounded, space.low, space.high)
        for columns in self._groups:
            chosen = (inputs[:, columns] + 1e-9 * seeds[:, columns]).argmax(axis=1)
            values[:, columns] = np.arange(len(columns)) == chosen[:, None]
        # A seed's value may be out of range or off the grid. A changed value may not.
        low, high = self.bounds(seeds)
        moved = (rounded != seeds) & (inputs != seeds)
        for columns in self._groups:
            moved[:, columns] = True
        return np.where(moved & (values >= low) & (values <= high), values, seeds)

    def unchecked_move(
        self, inputs: Array, gradient: Array, size: Any, light_gain: float, rng: Generator
    ) -> Array:
        return inputs + size * gradient * np.where(gradient > 0, self._may_rise, self._may_fall)

    def corner(self, seeds: Array, inputs: Array, gradient: Array) -> Array:
        corner = self._extremes(seeds, inputs, gradient)
        for columns in self._groups:
            best = gradient[:, columns].argmax(axis=1)
            corner[:, columns] = np.arange(len(columns)) == best[:, None]
        return self.clip(seeds, corner)

    def reach(
        self, seeds: Array, inputs: Array, gradient: Array, gain: Array, pace: Array, rng: Generator
    ) -> Move:
        """Use the features that can gain most first, so that few change."""
        corner = self.corner(seeds, inputs, gradient)
        gains = gradient * (corner - inputs)
        slopes = gradient.astype(np.float64)
        for columns in self._groups:
            # A switch of category is one move. Credit it to the column that turns on.
            total = gains[:, columns].sum(axis=1, keepdims=True)
            turns_on = corner[:, columns] > inputs[:, columns]
            gains[:, columns] = slopes[:, columns] = total * turns_on
        moved = greedy_move(inputs, corner, slopes, gains, gain, pace)
        whole = inputs + np.sign(moved - inputs) * np.ceil(np.abs(moved - inputs) - 1e-9)
        moved = np.where(self.space.grid == 1, whole, moved)
        for columns in self._groups:
            switched = (moved[:, columns] != inputs[:, columns]).any(axis=1, keepdims=True)
            moved[:, columns] = np.where(switched, corner[:, columns], inputs[:, columns])
        return Move(self.clip(seeds, moved), dot(gradient, corner - inputs))

    def draw(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        return self.mutate(seeds, seeds, rng)

    def shrink(self, seeds: Array, inputs: Array, passes: Passes) -> Array:
        """Restore every feature that can be, the least changed first; then lessen the rest."""
        size = np.abs(inputs - seeds) / self.space.scale
        group_of = {int(column): columns for columns in self._groups for column in columns}
        pieces = []
        for row in size:
            changed = [column for column in np.argsort(row).tolist() if row[column] > 0]
            units = (group_of.get(column, np.array([column])) for column in changed)
            pieces.append(list({int(piece[0]): piece for piece in units}.values()))
        fewest = undo_pieces(seeds, inputs, pieces, passes)
        grouped = np.isin(np.arange(self.space.size), list(group_of))

        def lessened(share: Array) -> Array:
            return np.where(grouped, fewest, seeds + share[:, None] * (fewest - seeds))

        return self._bisect(seeds, fewest, passes, lessened, rounds=10)
