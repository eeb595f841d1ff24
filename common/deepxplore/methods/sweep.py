"""The guided search for transforms: the mildest single condition, or else a pair.

The fixed grid has already shown each condition at a few strengths. The conditions that break a seed
soonest race each other in one bisection. If none does, pairs are tried at their worst strengths.
"""

from collections.abc import Generator as Coroutine
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..constraints.parameters import Transforms
from ..core import reasons
from ..core.arrays import Array, Generator
from ..judging.batch import Batch, Rows
from ..judging.gate import Gate
from ..judging.grid import STRENGTHS, Looks, look_at
from ..judging.tracker import Tracker
from .base import GO_ON, PROPOSE, Stepper

_HALVINGS = 4
_HALVINGS_FOR_A_THIN_BAND = 10
_MOST_PAIRS = 32
_EASING = 0.85

Tries = Coroutine[Array, None, None]
"""Yields strengths to try. What each showed is in `_Hunt._last` before the next is asked for."""


class _Hunt:
    """The search on one seed."""

    def __init__(self, grid: Looks, pairs: Array, at_boundaries: bool) -> None:
        self.best: Array | None = None
        self._grid, self._pairs, self._at_boundaries = grid, pairs, at_boundaries
        self._sides = np.eye(len(grid.margin) // len(STRENGTHS))
        self._tries = self._search()

    def see(self, strengths: Array, look: Looks) -> None:
        self._last = strengths, look
        if look.passes and (self.best is None or strengths.sum() < self.best.sum()):
            self.best = strengths

    def next_try(self) -> Array | None:
        return next(self._tries, None)

    def _beyond(self, look: Looks) -> Array:
        """Whether a boundary was passed. Classifiers that all switched may disagree before it."""
        switched = ~look.kept.all(axis=-1) & self._at_boundaries
        return look.passes | (switched & ~look.washed_out)

    def _search(self) -> Tries:
        def by_side(values: Array) -> Array:
            return values.reshape(len(self._sides), len(STRENGTHS))

        grid = self._grid
        beyond, margin = by_side(self._beyond(grid)), by_side(grid.margin)
        for level, strength in enumerate(STRENGTHS):
            for side in np.flatnonzero(by_side(grid.passes)[:, level]).tolist():
                self.see(strength * self._sides[side], grid[side * len(STRENGTHS) + level])
            first = np.flatnonzero(beyond[:, level] & ~beyond[:, :level].any(axis=1))
            racing = self._sides[first[np.argsort(-margin[first, level])]]
            yield from self._race(list(racing), strength - STRENGTHS[0], strength)
            if self.best is not None:
                return

        # Where the limit washes the picture out, the strongest valid input is yet to be seen.
        washed_out = by_side(grid.washed_out)
        tries = list(self._sides[washed_out[:, -1]])
        margin = np.where(washed_out, -np.inf, margin)
        worst = STRENGTHS[::-1][margin[:, ::-1].argmax(axis=1), None] * self._sides
        promising = np.argsort(-margin.max(axis=1)[self._pairs].sum(axis=1), kind="stable")
        tries += list(worst[self._pairs[promising[:_MOST_PAIRS]]].sum(axis=1))
        for strengths in tries:
            yield strengths
            if self._beyond(self._last[1]):
                yield from self._race([self._last[0]], 0, 1)
            if self.best is not None:
                return

    def _race(self, directions: Sequence[Array], floor: float, ceiling: float) -> Tries:
        """Bisect several directions at once, dropping those that pass a boundary later."""
        for halving in range(_HALVINGS_FOR_A_THIN_BAND if len(directions) else 0):
            if halving >= _HALVINGS and self.best is not None:
                return
            middle = (floor + ceiling) / 2
            for place, direction in enumerate(directions):
                yield middle * direction
                if self._beyond(self._last[1]):
                    directions, ceiling = directions[place:], middle
                    break
            else:
                floor = middle


@dataclass
class _Hunts(Rows):
    hunt: Array


class Sweep(Stepper[_Hunts]):
    moves_first = True

    def __init__(
        self, transforms: Transforms, steps: int, gate: Gate, tracker: Tracker, rng: Generator
    ) -> None:
        super().__init__(gate, tracker, rng)
        self._transforms, self._steps = transforms, steps
        columns = [side.column for side in transforms.sides]
        pairs = combinations(range(len(columns)), 2)
        self._pairs = np.array([p for p in pairs if columns[p[0]] != columns[p[1]]], int)

    def admit(self, batch: Batch[_Hunts]) -> None:
        pairs, at_boundaries = self._pairs.reshape(-1, 2), self.oracle.decides_at_boundaries
        hunts = [_Hunt(batch.grid[row], pairs, at_boundaries) for row in range(len(batch))]
        batch.state = _Hunts(np.array(hunts, object))
        batch.amounts = np.tile(self._transforms.neutral, (len(batch), 1))

    def step(self, batch: Batch[_Hunts]) -> Array:
        hunts, verdicts = batch.state.hunt, np.full(len(batch), GO_ON, object)
        wanted = enumerate(hunt.next_try() for hunt in hunts)
        tries = {row: strengths for row, strengths in wanted if strengths is not None}
        if tries:
            rows, strengths = np.array([*tries]), np.stack([*tries.values()])
            inputs = self._eased(batch.seeds[rows], strengths)
            scores, looks = look_at(self.gate, batch[rows], inputs)
            for at, row in enumerate(rows):
                hunts[row].see(strengths[at], looks[at])
            verdicts[rows[self.claim.failed(scores)]] = reasons.MODEL_FAILED
        for row, hunt in enumerate(hunts):
            last_step = verdicts[row] != GO_ON or batch.iterations[row] + 1 >= self._steps
            if hunt.best is not None and (row not in tries or last_step):
                amounts = self._transforms.amounts(hunt.best[None])
                [batch.inputs[row]] = self._transforms.apply(batch.seeds[row, None], amounts)
                verdicts[row], batch.amounts[row] = PROPOSE, amounts[0]
            elif row not in tries:
                failed = np.isneginf(batch.grid.margin[row]).any()
                verdicts[row] = reasons.MODEL_FAILED if failed else reasons.WITHSTOOD
        return verdicts

    def _eased(self, seeds: Array, strengths: Array) -> Array:
        """The inputs. Where one is washed out, its strengths are first lessened, in place."""
        inputs, rows = seeds.copy(), np.arange(len(seeds))
        for _ in range(12):
            amounts = self._transforms.amounts(strengths[rows])
            inputs[rows] = self._transforms.apply(seeds[rows], amounts)
            rows = rows[self.gate.washed_out(seeds[rows], inputs[rows])]
            if not len(rows):
                break
            strengths[rows] *= _EASING
        return inputs


class DrawAmounts(Stepper[None]):
    """The random control."""

    moves_first = True

    def __init__(
        self, transforms: Transforms, gate: Gate, tracker: Tracker, rng: Generator
    ) -> None:
        super().__init__(gate, tracker, rng)
        self._transforms = transforms

    def admit(self, batch: Batch[None]) -> None:
        batch.amounts = np.tile(self._transforms.neutral, (len(batch), 1))

    def step(self, batch: Batch[None]) -> Array:
        batch.amounts = self._transforms.drawn(len(batch), self.rng)
        batch.inputs = self._transforms.apply(batch.seeds, batch.amounts)
        return self.look(batch)[1]
