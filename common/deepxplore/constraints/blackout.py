"""Blackout: small patches turn black, like dirt on a lens."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..core.arrays import Array, Generator, any_in_row, dot, flat, per_row
from .base import Move, Passes, undo_pieces
from .windows import Windowed

_MOST_PATCHES_PER_MOVE = 16


@dataclass(eq=False)
class Blackout(Windowed):
    """Whole patches turn black, or as dark as `epsilon` allows. Nothing else changes.

    Attributes:
        size: Height and width of a patch. By default 6/28 of each side, and at most 16.
    """

    name = "blackout"
    wider = "another constraint"
    may_stand_still = True
    dataset_settings: ClassVar = {"size": "patch"}

    def _default_side(self, side: int) -> int:
        return min(round(side * (6 / 28)), 16)

    def _black_patches(self, seeds: Array, inputs: Array) -> Array:
        """Whether the patch at each place is wholly black."""
        return self._sums(inputs > self.bounds(seeds)[0] + self.space.tolerance) == 0

    def _paint(self, seeds: Array, inputs: Array, mask: Array) -> Array:
        return np.where(mask, self.bounds(seeds)[0], inputs)

    def _helpful_patch(self, gradient: Array, rng: Generator) -> Array:
        """A random patch, or none if darker pixels there do not raise the objective."""
        patch = self._mask(*self._random_place(len(gradient), rng))
        return patch & per_row(flat(gradient * patch).sum(axis=1) < 0, patch)

    def project(self, seeds: Array, inputs: Array) -> Array:
        margins = [(0, 0), *((side - 1, side - 1) for side in self._size)]
        covered = self._sums(np.pad(self._black_patches(seeds, inputs), margins)) > 0
        return self._paint(seeds, seeds, self._over_channels(covered))

    def step(
        self, seeds: Array, inputs: Array, gradient: Array, size: float, rng: Generator
    ) -> Array:
        return self._paint(seeds, inputs, self._helpful_patch(gradient, rng))

    def unchecked_move(
        self, inputs: Array, gradient: Array, size: Any, light_gain: float, rng: Generator
    ) -> Array:
        return inputs - size * self._helpful_patch(gradient, rng)

    def reach(
        self, seeds: Array, inputs: Array, gradient: Array, gain: Array, pace: Array, rng: Generator
    ) -> Move:
        """Add the best patches. When one is enough, add the one that darkens least."""
        floor = self.bounds(seeds)[0]
        moved = inputs.copy()
        available = np.maximum(flat(gradient * (floor - inputs)), 0).sum(axis=1)
        rows = np.arange(len(seeds))
        # Large images need many patches, and one gradient holds for several of them.
        patch_share = np.prod(self._size) / np.prod(self.space.shape[:2])
        for _ in range(int(np.clip(0.04 / patch_share, 1, _MOST_PATCHES_PER_MOVE))):
            darkening = moved[rows] - floor[rows]
            gains = self._sums(-gradient[rows] * darkening)
            missing = gain[rows] - dot(gradient[rows], moved[rows] - inputs[rows])
            enough = gains >= per_row(np.maximum(missing, 1e-12), gains)
            cost = self._sums(darkening)
            done = any_in_row(enough)
            worth = np.where(per_row(done, gains), np.where(enough, -cost, -np.inf), gains)
            patch = self._mask(*self._best_place(worth))
            helps = flat(gains).max(axis=1) > 1e-9
            moved[rows] = np.where(patch & per_row(helps, darkening), floor[rows], moved[rows])
            rows = rows[helps & ~done]
        return Move(moved, available)

    def mutate(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        return self._paint(seeds, inputs, self._mask(*self._random_place(len(seeds), rng)))

    draw = mutate

    def shrink(self, seeds: Array, inputs: Array, passes: Passes) -> Array:
        """Cover each change with few patches, and undo those that are not needed, least first."""
        black = self._black_patches(seeds, inputs)
        left = inputs != seeds
        patches: list[list[Array]] = [[] for _ in seeds]
        rows = np.arange(len(seeds))
        while len(rows):
            counts = self._sums(left[rows]) * black[rows]
            more = flat(counts).max(axis=1) > 0
            rows, counts = rows[more], counts[more]
            masks = self._mask(*self._best_place(counts))
            for row, mask in zip(rows, masks, strict=True):
                patches[row].insert(0, np.flatnonzero(np.broadcast_to(mask, seeds.shape[1:])))
            left[rows] &= ~masks
        return undo_pieces(seeds, inputs, patches, passes)
