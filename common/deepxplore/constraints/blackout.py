"""Blackout: small patches turn black, like dirt on a lens."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ..core.arrays import Array, Generator, any_in_row, dot, flat, per_row
from ..spaces import Space
from .base import Move, Passes, undo_pieces
from .windows import (
    Windowed,
    best_corner,
    check_fit,
    over_channels,
    per_pixel,
    random_corner,
    share_of,
    window_mask,
    window_sums,
)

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

    def bind(self, space: Space) -> Self:
        check_fit(self.name, space, None)
        bound = super().bind(space)
        height, width = share_of(space, 6 / 28)
        bound.size = self.size or (min(height, 16), min(width, 16))
        check_fit(self.name, space, bound.size)
        return bound

    def _black_patches(self, seeds: Array, inputs: Array) -> Array:
        """Whether the patch at each top-left corner is wholly black."""
        lit = inputs > self.bounds(seeds)[0] + self.space.tolerance
        return window_sums(per_pixel(lit), self._size) == 0

    def _paint(self, seeds: Array, inputs: Array, mask: Array) -> Array:
        return np.where(mask, self.bounds(seeds)[0], inputs)

    def project(self, seeds: Array, inputs: Array) -> Array:
        height, width = self._size
        margins = ((0, 0), (height - 1, height - 1), (width - 1, width - 1))
        covered = window_sums(np.pad(self._black_patches(seeds, inputs), margins), self._size) > 0
        return self._paint(seeds, seeds, over_channels(covered, seeds))

    def step(
        self, seeds: Array, inputs: Array, gradient: Array, size: float, rng: Generator
    ) -> Array:
        """Blacken one random patch, if darker pixels there raise the objective."""
        patch = window_mask(seeds, *random_corner(seeds, self._size, rng), *self._size)
        helps = flat(gradient * patch).sum(axis=1) < 0
        return self._paint(seeds, inputs, patch & per_row(helps, seeds))

    def unchecked_move(
        self, inputs: Array, gradient: Array, size: Any, light_gain: float, rng: Generator
    ) -> Array:
        patch = window_mask(inputs, *random_corner(inputs, self._size, rng), *self._size)
        return inputs - size * (patch & per_row(flat(gradient * patch).sum(axis=1) < 0, inputs))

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
            gains = window_sums(per_pixel(-gradient[rows] * darkening), self._size)
            missing = gain[rows] - dot(gradient[rows], moved[rows] - inputs[rows])
            enough = gains >= per_row(np.maximum(missing, 1e-12), gains)
            cost = window_sums(per_pixel(darkening), self._size)
            done = any_in_row(enough)
            worth = np.where(per_row(done, gains), np.where(enough, -cost, -np.inf), gains)
            patch = window_mask(darkening, *best_corner(worth), *self._size)
            helps = flat(gains).max(axis=1) > 1e-9
            moved[rows] = np.where(patch & per_row(helps, darkening), floor[rows], moved[rows])
            rows = rows[helps & ~done]
        return Move(moved, available)

    def mutate(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        patch = window_mask(seeds, *random_corner(seeds, self._size, rng), *self._size)
        return self._paint(seeds, inputs, patch)

    draw = mutate

    def shrink(self, seeds: Array, inputs: Array, passes: Passes) -> Array:
        return undo_pieces(seeds, inputs, self._patches(seeds, inputs), passes)

    def _patches(self, seeds: Array, inputs: Array) -> list[list[Array]]:
        """Few patches that together make up each change, the smallest contribution first."""
        black = self._black_patches(seeds, inputs)
        left = inputs != seeds
        patches: list[list[Array]] = [[] for _ in seeds]
        rows = np.arange(len(seeds))
        while len(rows):
            counts = window_sums(per_pixel(left[rows]), self._size) * black[rows]
            more = flat(counts).max(axis=1) > 0
            rows, counts = rows[more], counts[more]
            masks = window_mask(left[rows], *best_corner(counts), *self._size)
            for row, mask in zip(rows, masks, strict=True):
                patches[row].insert(0, np.flatnonzero(np.broadcast_to(mask, seeds.shape[1:])))
            left[rows] &= ~masks
        return patches
