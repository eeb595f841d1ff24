"""Lighting: the whole image gets brighter or darker."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, Generator, flat, per_row
from ..spaces import Space
from .base import Constraint, Line, Passes
from .windows import check_picture


@dataclass(eq=False)
class Lighting(Constraint):
    """Every pixel moves by the same offset, and is clipped to the valid range."""

    name = "lighting"
    shifts_all_values = True
    wider = "another constraint, such as camera"

    def bind(self, space: Space) -> Self:
        check_picture(self.name, space, any_layout=True)
        return super().bind(space)

    @property
    def largest_offset(self) -> float:
        return float(min(np.max(self.space.high - self.space.low), self.epsilon or np.inf))

    def offsets(self, seeds: Array, inputs: Array) -> Array:
        """The offset of each input. It is the largest change, since clipping lessens others."""
        change = flat(inputs - seeds)
        most, least = change.max(axis=1), change.min(axis=1)
        return np.where(most >= -least, most, least)

    def shifted(self, seeds: Array, offsets: Array) -> Array:
        return self.clip(seeds, seeds + per_row(offsets.astype(seeds.dtype), seeds))

    def line(self) -> Line:
        unit = float(self.space.grid or self.largest_offset / 255)
        return Line(self.largest_offset / unit, lambda seeds, at: self.shifted(seeds, at * unit))

    def project(self, seeds: Array, inputs: Array) -> Array:
        return self.shifted(seeds, self.offsets(seeds, inputs))

    def snap(self, seeds: Array, inputs: Array) -> Array:
        offsets, grid = self.offsets(seeds, inputs), self.space.grid
        return self.shifted(seeds, np.rint(offsets / grid) * grid if grid else offsets)

    def step(
        self, seeds: Array, inputs: Array, gradient: Array, size: float, rng: Generator
    ) -> Array:
        move = size * float(np.min(self.space.scale)) * np.sign(flat(gradient).mean(axis=1))
        return self.shifted(seeds, self.offsets(seeds, inputs) + move)

    def unchecked_move(
        self, inputs: Array, gradient: Array, size: Any, light_gain: float, rng: Generator
    ) -> Array:
        return inputs + size * light_gain * per_row(flat(gradient).mean(axis=1), inputs)

    def corner(self, seeds: Array, inputs: Array, gradient: Array) -> Array:
        return self.shifted(seeds, self.largest_offset * np.sign(flat(gradient).mean(axis=1)))

    def draw(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        return self.shifted(seeds, self.largest_offset * rng.uniform(-1, 1, len(seeds)))

    def mutate(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        move = self.largest_offset * rng.normal(0, 0.1, len(seeds))
        return self.shifted(seeds, self.offsets(seeds, inputs) + move)

    def shrink(self, seeds: Array, inputs: Array, passes: Passes) -> Array:
        best = self._toward_seed(seeds, inputs, passes)
        # The least offset may lie on the other side of the seed.
        offsets = self.offsets(seeds, best)
        mirrored = self.finish(seeds, self.shifted(seeds, -offsets))
        rows = np.flatnonzero(passes(np.arange(len(seeds)), mirrored))
        best[rows] = self._toward_seed(
            seeds[rows], mirrored[rows], lambda some, candidates: passes(rows[some], candidates)
        )
        return best

    def _toward_seed(self, seeds: Array, inputs: Array, passes: Passes) -> Array:
        offsets = self.offsets(seeds, inputs)
        return self._bisect(
            seeds, inputs, passes, lambda share: self.shifted(seeds, share * offsets), rounds=9
        )
