"""The constraint for real tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ...core.arrays import Array, Generator, any_in_row, differs
from ...core.errors import check_number
from ...core.text import some_of
from ...readers.seeds import Seeds
from ...spaces import Space
from ..base import Passes
from ..features import Features
from .relations import Relations
from .requirements import Requirement

_MOST_CELLS, _MOST_ROWS = 4_000_000, 50_000
_REPAIRS = 2


@dataclass(eq=False)
class Records(Features):
    """Few columns change, to values that real rows have, and the row stays possible.

    Columns that determine each other change together, and pairs of values that the data all but
    rules out are not made. Each column also keeps to its `Rule`.

    Attributes:
        require: What every changed row must satisfy, such as "age >= years_employed + 16".
        most_changes: How many columns may change, with tied ones counted once. By default a
            quarter of them, and at least 3.
        learnt: What `learn` found in the seeds, as a run records it.
    """

    require: Sequence[str] = ()
    most_changes: int | None = None
    learnt: Mapping[str, Any] = field(default_factory=dict, repr=False)
    name = "records"
    batch_size = 2048

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require = [self.require] if isinstance(self.require, str) else [*self.require]
        check_number("most_changes", 1 if self.most_changes is None else self.most_changes, least=1)
        self.donors = np.zeros((0, 0))
        """Real rows, which lend their values."""
        self._requirements: list[Requirement] = []
        self._is_number: Array = np.zeros(0, bool)

    def learn(self, seeds: Seeds) -> Self:
        space, rng = seeds.space, np.random.default_rng(0)
        self.bind(space)
        count = min(_MOST_ROWS, max(200, _MOST_CELLS // space.size))
        rows = seeds.load(rng.permutation(len(seeds))[:count])
        ready = replace(self, learnt=self._learnt(seeds, Relations.learn(space, rows), rows))
        ready.donors = rows
        return ready.bind(space)

    def _learnt(self, seeds: Seeds, relations: Relations, rows: Array) -> dict[str, Any]:
        return relations.to_config()

    def bind(self, space: Space) -> Self:
        bound = super().bind(space)
        bound._requirements = [Requirement(text, space) for text in self.require]
        bound._is_number = np.array([column.kind != "category" for column in space.column_types])
        if self.learnt:
            bound._take_up(Relations.from_config(self.learnt), space)
        return bound

    def _take_up(self, relations: Relations, space: Space) -> None:
        self.relations = relations
        unit = np.arange(space.size)
        for columns in (*(tied for tied, _ in relations.ties), *self._groups):
            unit[np.isin(unit, unit[columns])] = unit[columns].min()
        self._unit = np.unique(unit, return_inverse=True)[1]
        self._free = np.unique(self._unit[self._may_rise | self._may_fall])
        self.most_changes = self.most_changes or max(3, -(-len(self._free) // 4))
        if len(self.donors):
            self._widen_donors(space)

    def _widen_donors(self, data: Space) -> None:
        """Where a rule reaches past the data, some donors get values from there."""
        rng, space, self.donors = np.random.default_rng(0), self.space, self.donors.copy()
        for at in np.flatnonzero((space.low < data.low) | (space.high > data.high)):
            rows = rng.random(len(self.donors)) < 0.3
            values = rng.uniform(space.low[at], space.high[at], rows.sum())
            self.donors[rows, at] = np.rint(values) if space.grid[at] else values

    @property
    def held_columns(self) -> Sequence[int]:
        """Those that a search must leave out of its reasoning."""
        return ()

    def blocking(self, rows: Array, values: Array, picks: Any = ...) -> Array:
        """Which of `values[picks]`, a row of them for each row, no finding may have."""
        return np.zeros(values[picks].shape, bool)

    @property
    def remarks(self) -> list[str]:
        names = self.space.feature_names
        ties = [" and ".join(names[at] for at in tied[:4]) for tied, _ in self.relations.ties]
        text = f"Columns that determine each other change together: {some_of(ties, 4)}."
        return [text] if ties else []

    def _units_of(self, columns: Array) -> Array:
        """From a mask over columns to one over the units that change as one."""
        units = np.zeros((len(columns), self._unit.max() + 1), bool)
        rows, at = np.nonzero(columns)
        units[rows, self._unit[at]] = True
        return units

    def allows(self, seeds: Array, inputs: Array) -> Array:
        space, changed = self.space, differs(inputs, seeds)
        rose, fell = ~(inputs <= seeds), ~(inputs >= seeds)
        fine = (
            (space.low <= inputs) & (inputs <= space.high) & ((space.grid != 1) | (inputs % 1 == 0))
        )
        fine &= (self._may_rise | ~rose) & (self._may_fall | ~fell)
        if self.epsilon is not None:
            fine &= (np.abs(inputs - seeds) <= self.epsilon) | ~self._is_number
        allowed = ~any_in_row(changed & ~fine)
        allowed &= self._units_of(changed).sum(axis=1) <= (self.most_changes or space.size)
        for columns in self._groups:
            allowed &= ~any_in_row(changed[:, columns]) | (inputs[:, columns].sum(axis=1) == 1)
        allowed &= self.relations.keeps_ties(inputs, changed)
        allowed &= ~any_in_row(self.relations.conflicts(self.relations.bins(inputs), changed))
        for requirement in self._requirements:
            allowed &= requirement.holds(inputs) | ~requirement.holds(seeds)
        return allowed

    def clip(self, seeds: Array, inputs: Array) -> Array:
        return np.where(np.isnan(seeds), inputs, super().clip(seeds, inputs))

    def snap(self, seeds: Array, inputs: Array) -> Array:
        """Only gradient steps need this. What cannot be rounded to a possible row is undone."""
        inputs = inputs.copy()
        if (rows := ~self.allows(seeds, inputs)).any():
            seeds, rounded = seeds[rows], super().snap(seeds[rows], inputs[rows])
            size = np.nan_to_num(np.abs(rounded - seeds) / self.space.scale)
            rounded = np.where((-size).argsort().argsort() < self.most_changes, rounded, seeds)
            inputs[rows] = np.where(self.allows(seeds, rounded)[:, None], rounded, seeds)
        return inputs

    def finish(self, seeds: Array, inputs: Array) -> Array:
        return self.snap(seeds, inputs)

    def pick_columns(self, count: int, rng: Generator) -> Array:
        """A random column that may change, for each of `count` tries."""
        return np.unique(self._unit, return_index=True)[1][rng.choice(self._free, count)]

    def borrow(
        self, seeds: Array, inputs: Array, donors: Array, columns: Array, rng: Generator
    ) -> Array:
        """Each input with one column from its donor, and whatever must come along with that.

        If too many columns then differ from the seed, an earlier change is undone. Where the result
        is not allowed, the input comes back as it was.
        """
        taken = self._unit == self._unit[columns, None]
        movable = (self._may_rise | self._may_fall) & ~np.isnan(donors)
        for repair in range(_REPAIRS + 1):
            moved = np.where(taken & movable, donors, inputs)
            if repair < _REPAIRS:
                conflicts = self.relations.conflicts(
                    self.relations.bins(moved), differs(moved, inputs)
                )
                if not conflicts.any():
                    break
                taken |= self._units_of(conflicts)[:, self._unit]
        changed = self._units_of(differs(moved, seeds))
        earlier = changed & ~self._units_of(taken)
        order = (-rng.random(earlier.shape) * earlier).argsort().argsort()
        undone = earlier & (order < changed.sum(axis=1, keepdims=True) - (self.most_changes or 0))
        moved = np.where(undone[:, self._unit], seeds, moved)
        if self.epsilon is not None:
            moved = np.where(self._is_number, self.clip(seeds, moved), moved)
        return np.where(self.allows(seeds, moved)[:, None], moved, inputs)

    def mutate(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        donors = self.donors[rng.integers(len(self.donors), size=len(seeds))]
        return self.borrow(seeds, inputs, donors, self.pick_columns(len(seeds), rng), rng)

    def draw(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        inputs, changes = seeds.copy(), rng.integers(self.most_changes or 1, size=len(seeds))
        for change in range(min(changes.max(initial=0) + 1, 8)):
            rows = changes >= change
            inputs[rows] = self.mutate(seeds[rows], inputs[rows], rng)
        return inputs

    def shrink(self, seeds: Array, inputs: Array, passes: Passes) -> Array:
        """Restore every column that can be. Then bring each number nearer, among real values."""
        best = inputs.copy()

        def attempt(rows: Array, candidates: Array) -> Array:
            passed = self.allows(seeds[rows], candidates) & any_in_row(
                differs(candidates, seeds[rows])
            )
            passed[passed] = passes(rows[passed], candidates[passed])
            best[rows[passed]] = candidates[passed]
            return passed

        rank = (changed := self._units_of(differs(inputs, seeds))).cumsum(axis=1) * changed
        for turn in range(1, rank.max(initial=0) + 1):
            rows = np.flatnonzero(any_in_row(rank == turn))
            attempt(rows, np.where((rank[rows] == turn)[:, self._unit], seeds[rows], best[rows]))

        alone = np.bincount(self._unit)[self._unit] == 1
        changed = (np.abs(best - seeds) > 0) & self._is_number & alone
        rank, values = changed.cumsum(axis=1) * changed, np.sort(self.donors, axis=0)
        for turn in range(1, rank.max(initial=0) + 1):
            rows, columns = np.nonzero(rank == turn)
            near, far = seeds[rows, columns], best[rows, columns]
            for _ in range(5):
                middle, candidates = _nearest(values, columns, (near + far) / 2), best[rows]
                candidates[np.arange(len(rows)), columns] = middle
                between = (middle - near) * (far - middle) > 0
                between[between], tried = (
                    attempt(rows[between], candidates[between]),
                    between.copy(),
                )
                near, far = np.where(tried & ~between, middle, near), np.where(between, middle, far)
        return best


def _nearest(ordered: Array, columns: Array, wanted: Array) -> Array:
    """For each wanted number, the nearest in its column of `ordered`."""
    nearest = wanted.copy()
    for column in np.unique(columns):
        real, rows = ordered[:, column], columns == column
        above = np.searchsorted(real, wanted[rows]).clip(1, len(real) - 1)
        below, above = real[above - 1], real[above]
        nearest[rows] = np.where(above - wanted[rows] < wanted[rows] - below, above, below)
    return nearest
