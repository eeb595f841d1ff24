"""Occlusion: one rectangle changes freely."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ..core.arrays import Array, Generator, dot, per_row
from ..spaces import Space
from .base import Move, Passes, greedy_move
from .windows import Size, Windowed, as_pair, per_pixel


@dataclass(eq=False)
class Occlusion(Windowed):
    """Only one rectangle changes. All other pixels stay bit-identical.

    Attributes:
        size: Height and width. By default 10/28 of each side.
        position: The top-left corner as row and column. By default where the gradient gains most.
    """

    position: Size | None = None
    name = "occlusion"
    wider = "a larger --size"
    dataset_settings: ClassVar = {"size": "window"}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.position is not None:
            self.position = as_pair("position", self.position, 0)

    def _default_side(self, side: int) -> int:
        return round(side * (10 / 28))

    def bind(self, space: Space) -> Self:
        bound = super().bind(space)
        bound._check_fit(*self.position or (0, 0))
        return bound

    def _place(self, seeds: Array, inputs: Array, worth: Array) -> tuple[Array, Array]:
        """Of the windows that hold most of the change so far, the one of greatest worth."""
        if self.position is not None:
            return np.full(len(seeds), self.position[0]), np.full(len(seeds), self.position[1])
        held = self._sums(inputs != seeds)
        fullest = held == held.max(axis=(1, 2), keepdims=True)
        return self._best_place(np.where(fullest, self._sums(worth), -np.inf))

    def _window(self, seeds: Array, inputs: Array, worth: Array) -> Array:
        return self._mask(*self._place(seeds, inputs, worth))

    def project(self, seeds: Array, inputs: Array) -> Array:
        return np.where(self._window(seeds, inputs, np.abs(inputs - seeds)), inputs, seeds)

    def step(
        self, seeds: Array, inputs: Array, gradient: Array, size: float, rng: Generator
    ) -> Array:
        gains = gradient * (self._extremes(seeds, inputs, gradient) - inputs)
        moved = self.clip(seeds, inputs + size * self.space.scale * gradient)
        return np.where(self._window(seeds, inputs, gains), moved, seeds)

    def unchecked_move(
        self, inputs: Array, gradient: Array, size: Any, light_gain: float, rng: Generator
    ) -> Array:
        top, left = (np.full(len(inputs), at) for at in self.position or (0, 0))
        return inputs + size * gradient * self._mask(top, left)

    def corner(self, seeds: Array, inputs: Array, gradient: Array) -> Array:
        extremes = self._extremes(seeds, inputs, gradient)
        window = self._window(seeds, inputs, gradient * (extremes - inputs))
        return np.where(window, extremes, seeds)

    def reach(
        self, seeds: Array, inputs: Array, gradient: Array, gain: Array, pace: Array, rng: Generator
    ) -> Move:
        """The steepest pixels first, which gives the least total change for a gain."""
        direction = self.corner(seeds, inputs, gradient) - inputs
        available = dot(gradient, direction)
        # The gradient predicts many small changes better than a few pixels driven to a bound.
        share = np.clip(3 * gain / np.maximum(available, 1e-30), 0.06, 1).astype(inputs.dtype)
        nearer = inputs + per_row(share, inputs) * direction
        pace = np.minimum(1, pace / share)
        moved = greedy_move(inputs, nearer, gradient, np.abs(gradient), gain, pace)
        return Move(moved, available)

    def draw(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        top, left = self._random_place(len(seeds), rng)
        if self.position is not None:
            top[:], left[:] = self.position
        low, high = self.bounds(seeds)
        # From a flat fill of any shade to full-contrast noise.
        shade, contrast = (per_row(rng.random(len(seeds)), seeds) for _ in range(2))
        share = np.clip(shade + 2 * contrast * rng.uniform(-1, 1, seeds.shape), 0, 1)
        fill = (low + share * (high - low)).astype(seeds.dtype)
        return np.where(self._mask(top, left), fill, seeds)

    def mutate(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        """Paint a random bar or block, inside a window that holds the change so far."""
        count = len(seeds)
        top, left = self._place(seeds, inputs, rng.standard_normal(seeds.shape, np.float32))
        height, width = (
            np.ceil(side * rng.uniform(0.3, 1, count) ** 2).astype(int) for side in self._size
        )
        top = top + rng.integers(self._size[0] - height + 1)
        left = left + rng.integers(self._size[1] - width + 1)
        low, high = self.bounds(seeds)
        bright = rng.random((count, 1, 1, *seeds.shape[3:])) < 0.5
        block = self._mask(top, left, (height, width))
        return np.where(block, np.where(bright, high, low), inputs)

    def shrink(self, seeds: Array, inputs: Array, passes: Passes) -> Array:
        """Trim each side of the rectangle, then fade what is left."""
        for axis in (1, 2):
            for direction in (1, -1):
                inputs = self._trim(seeds, inputs, passes, axis, direction)
        return super().shrink(seeds, inputs, passes)

    def _trim(
        self, seeds: Array, inputs: Array, passes: Passes, axis: int, direction: int
    ) -> Array:
        lines = per_pixel(inputs != seeds).sum(axis=3 - axis)[:, ::direction] > 0
        rank = lines.cumsum(axis=1) / np.maximum(lines.sum(axis=1, keepdims=True), 1)
        shape = [len(seeds)] + [1] * (seeds.ndim - 1)
        shape[axis] = seeds.shape[axis]
        rank = rank[:, ::direction].reshape(shape)

        def trimmed(share: Array) -> Array:
            return np.where(rank <= per_row(share, seeds), inputs, seeds)

        return self._bisect(seeds, inputs, passes, trimmed, rounds=3)
