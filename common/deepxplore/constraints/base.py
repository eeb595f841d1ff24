"""The interface of a constraint. All arrays are batches in the user's own units."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ..core.arrays import Array, Generator, any_in_row, dot, flat, per_row
from ..core.errors import InputError, check_number
from ..readers.seeds import Seeds
from ..spaces import Space
from .parameters import Transforms

_MOST_PIECES = 48

Passes = Callable[[Array, Array], Array]
"""Given row numbers and a candidate for each, says which candidates pass the gate."""


class Move(NamedTuple):
    """New inputs, and the first-order gain that the constraint could allow at most."""

    inputs: Array
    available: Array


class Line(NamedTuple):
    """The allowed inputs of a constraint that has one parameter.

    Attributes:
        length: How many steps the parameter can take on either side of a seed.
        at: Given seeds and a signed number of steps for each, the inputs there.
    """

    length: float
    at: Callable[[Array, Array], Array]


@dataclass(eq=False)
class Constraint(ABC):
    """What a search may change. Subclass this and define `project`; the rest has defaults.

    Constraints keep no state between steps, so `replay` can check a finding from its two files.

    Attributes:
        epsilon: The most that any one value may change, in the data's own units.
    """

    epsilon: float | None = field(default=None, kw_only=True)
    name: ClassVar[str] = "custom"
    reversible: ClassVar[bool] = True
    """Whether a move can be undone. If not, the guided search takes care not to overshoot."""
    may_stand_still: ClassVar[bool] = False
    """Whether `step` often leaves an input as it was."""
    shifts_all_values: ClassVar[bool] = False
    """Whether a change is one offset, which a report can state in words alone."""
    wider: ClassVar[str] = "a larger --epsilon"
    """What a report advises trying when nothing was found."""
    batch_size: ClassVar[int | None] = None
    """How many seeds to search at once, if not the usual number."""
    dataset_settings: ClassVar[Mapping[str, str]] = {}
    """The settings that a data set supplies, each with its name in `Defaults`."""

    def __post_init__(self) -> None:
        self.space: Space  # Set by `bind`. It is no field, since a run records those.
        if self.epsilon is not None:
            check_number("epsilon", self.epsilon, strict=True)

    @abstractmethod
    def project(self, seeds: Array, inputs: Array) -> Array:
        """An allowed input near each of `inputs`. Allowed ones come back unchanged.

        Range, grid and `epsilon` are applied for you.
        """

    def learn(self, seeds: Seeds) -> Self:
        """A bound copy that knows what it needs of the seeds."""
        return self

    @property
    def remarks(self) -> list[str]:
        """Notes for the user on what `learn` found."""
        return []

    @property
    def holds_all_fixed(self) -> bool:
        return False

    def bind(self, space: Space) -> Self:
        """A copy for inputs of this space. Raises if the two do not go together."""
        if (suited := space.form.constraint) and self.name not in (suited, "custom"):
            raise InputError(
                f"The {self.name} constraint does not suit {space.kind} seeds. Use {suited}."
            )
        bound = copy.copy(self)
        bound.space = space
        if bound._most_change is not None and np.max(bound._most_change) < np.min(space.grid):
            raise InputError(
                f"An epsilon of {self.epsilon:g} allows no change: these inputs move in steps of "
                f"{np.min(space.grid):g}. Give it in the data's own units (0 to 255 for images)."
            )
        return bound

    @property
    def _most_change(self) -> Any:
        """The most that a value may change: a number, one per channel, or None for no limit."""
        return self.epsilon

    @property
    def _is_table(self) -> bool:
        return self.space.has_columns and len(self.space.shape) == 1

    @property
    def usual_step(self) -> float:
        """The default `size` of `step`, in units of the space's scale."""
        return 0.1 if self._is_table else 10.0

    def bounds(self, seeds: Array) -> tuple[Array, Array]:
        """The least and greatest value of each element. The seed's value is always allowed."""
        space, radius = self.space, self._most_change
        low = np.minimum(seeds, np.asarray(space.low, space.dtype))
        high = np.maximum(seeds, np.asarray(space.high, space.dtype))
        if radius is None:
            return low, high
        on_grid = np.asarray(space.grid) > 0
        grid = np.where(on_grid, space.grid, 1)
        radius = np.where(on_grid, np.floor(radius / grid + 1e-6) * grid, radius)
        radius = radius.astype(space.dtype)
        return np.maximum(low, seeds - radius), np.minimum(high, seeds + radius)

    def clip(self, seeds: Array, inputs: Array) -> Array:
        low, high = self.bounds(seeds)
        return np.minimum(np.maximum(inputs, low), high).astype(self.space.dtype, copy=False)

    def limit(self, seeds: Array, inputs: Array) -> Array:
        """Within range and constraint, but not yet rounded, so that small steps add up."""
        return self.clip(seeds, self.project(seeds.copy(), self.clip(seeds, inputs)))

    def snap(self, seeds: Array, inputs: Array) -> Array:
        """Round inputs that are already within the constraint."""
        return self.clip(seeds, self.space.snap(seeds, inputs))

    def finish(self, seeds: Array, inputs: Array) -> Array:
        """The values that would be saved."""
        return self.snap(seeds, self.limit(seeds, inputs))

    def allows(self, seeds: Array, inputs: Array) -> Array:
        """Per input: whether it is in range, on the grid and within the constraint."""
        error = np.abs(self.finish(seeds, inputs) - inputs)
        still_missing = np.isnan(seeds) & np.isnan(inputs)
        return ~any_in_row(~(error <= self.space.tolerance) & ~still_missing)

    def line(self) -> Line | None:
        """The allowed inputs, if one parameter gives them all. They are then scanned."""
        return None

    def transforms(self) -> Transforms | None:
        """The parameters of a transform. Its inputs are searched, and checked, through those."""
        return None

    def step(
        self, seeds: Array, inputs: Array, gradient: Array, size: float, rng: Generator
    ) -> Array:
        """The paper's move: `size` times a gradient whose root mean square is 1."""
        return self.limit(seeds, inputs + size * self.space.scale * gradient)

    def unchecked_move(
        self, inputs: Array, gradient: Array, size: Any, light_gain: float, rng: Generator
    ) -> Array:
        """The move of the authors' released code, which keeps to no range or grid."""
        raise NotImplementedError

    def corner(self, seeds: Array, inputs: Array, gradient: Array) -> Array:
        """The allowed input that gains most, to first order."""
        return self.limit(seeds, self._extremes(seeds, inputs, gradient))

    def reach(
        self, seeds: Array, inputs: Array, gradient: Array, gain: Array, pace: Array, rng: Generator
    ) -> Move:
        """A small move that gains `gain` to first order, using at most `pace` of what is left."""
        direction = self.corner(seeds, inputs, gradient) - inputs
        available = dot(gradient, direction)
        share = np.minimum(gain / np.maximum(available, 1e-30), pace).astype(inputs.dtype)
        change = per_row(share, inputs) * direction
        if np.ndim(grid := self.space.grid) == 0 and grid:
            # Round at random. Plain rounding would move either no pixel or all of them.
            change = np.floor(change / grid + 0.999 * rng.random(change.shape, np.float32)) * grid
        return Move(self.limit(seeds, inputs + change), available)

    def draw(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        """The next try of a random search."""
        corner = self.corner(seeds, seeds, rng.standard_normal(seeds.shape, np.float32))
        share = per_row(np.minimum(1, rng.uniform(0, 2, len(seeds))), seeds)
        return self.limit(seeds, seeds + share * (corner - seeds))

    def mutate(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        """A random allowed neighbour of each input."""
        low, high = self.bounds(seeds)
        rate = per_row(rng.uniform(0.02, 0.3, len(seeds)), seeds)
        # However few values are free, about one of them changes.
        rate += per_row(1 / np.maximum(flat(low < high).sum(axis=1), 1), seeds)
        chosen = rng.random(seeds.shape, np.float32) < rate
        # A third of the draws lands on each bound, where linear gains are greatest.
        values = low + np.clip(3 * rng.random(seeds.shape, np.float32) - 1, 0, 1) * (high - low)
        return self.limit(seeds, np.where(chosen, values, inputs))

    def shrink(self, seeds: Array, inputs: Array, passes: Passes) -> Array:
        """Findings as near their seeds as can be found. Each still passes."""
        return self._bisect(
            seeds, inputs, passes, lambda share: seeds + per_row(share, seeds) * (inputs - seeds)
        )

    def _extremes(self, seeds: Array, inputs: Array, gradient: Array) -> Array:
        low, high = self.bounds(seeds)
        return np.where(gradient > 0, high, np.where(gradient < 0, low, inputs))

    def _bisect(
        self,
        seeds: Array,
        inputs: Array,
        passes: Passes,
        build: Callable[[Array], Array],
        rounds: int = 6,
    ) -> Array:
        """Bisect for the least share at which `build` passes. A share of 1 gives `inputs`."""
        best, failed = inputs.copy(), seeds.copy()
        low, high = np.zeros(len(seeds)), np.ones(len(seeds))
        for _ in range(rounds):
            middle = (low + high) / 2
            candidates = self.finish(seeds, build(middle))
            passed = ~any_in_row(candidates != best)
            rows = np.flatnonzero(~passed & any_in_row(candidates != failed))
            passed[rows] = passes(rows, candidates[rows])
            best[passed], failed[~passed] = candidates[passed], candidates[~passed]
            low, high = np.where(passed, low, middle), np.where(passed, middle, high)
        return best


def greedy_move(
    inputs: Array, corner: Array, gradient: Array, priority: Array, gain: Array, pace: Array
) -> Array:
    """Move values to `corner` one by one, by priority, until the gain is reached."""
    direction = flat(corner - inputs)
    gains = np.maximum(flat(gradient) * direction, 0)
    available = gains.sum(axis=1)
    order = np.argsort(-np.where(gains > 0, flat(priority), -np.inf), axis=1)
    ranked = np.take_along_axis(gains, order, axis=1).astype(np.float64)
    missing = np.minimum(gain, pace * available)[:, None] - (ranked.cumsum(axis=1) - ranked)
    ranked_share = np.where(ranked > 0, np.clip(missing / np.maximum(ranked, 1e-30), 0, 1), 0)
    share = np.empty_like(direction)
    np.put_along_axis(share, order, ranked_share, axis=1)
    return inputs + (share * direction).reshape(inputs.shape)


def _bundled(pieces: list[Array]) -> list[Array]:
    each = math.ceil(len(pieces) / _MOST_PIECES) or 1
    return [np.concatenate(pieces[at : at + each]) for at in range(0, len(pieces), each)]


def undo_pieces(seeds: Array, inputs: Array, pieces: list[list[Array]], passes: Passes) -> Array:
    """Drop every piece of a change that a finding can do without.

    `pieces[row]` lists the flat indices of each piece, in the order to try. Pieces may overlap.
    Each try is a pass of the models, so where pieces are many, neighbours are tried together.
    """
    pieces = [_bundled(row) for row in pieces]
    best = inputs.copy()
    kept = [list(range(len(row))) for row in pieces]
    for turn in range(max(map(len, pieces), default=0)):
        rows = np.flatnonzero([turn in left and len(left) > 1 for left in kept])
        candidates = seeds[rows]
        for candidate, row in zip(flat(candidates), rows, strict=True):
            indices = np.concatenate([pieces[row][piece] for piece in kept[row] if piece != turn])
            candidate[indices] = flat(inputs)[row, indices]
        passed = passes(rows, candidates)
        best[rows[passed]] = candidates[passed]
        for row in rows[passed]:
            kept[row].remove(turn)
    return best
