"""L0: a few values may move as far as they like."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..core.arrays import Array, flat
from ..core.errors import InputError
from ..spaces import Space
from .base import Constraint


@dataclass(eq=False)
class L0(Constraint):
    """`epsilon` is how many values may change: by default 100, as in DeepConcolic."""

    name = "l0"

    def bind(self, space: Space) -> Self:
        if self.epsilon is not None and self.epsilon != int(self.epsilon):
            raise InputError(
                f"Under l0, epsilon counts values. Give a whole number, not {self.epsilon:g}."
            )
        bound = super().bind(space)
        bound.epsilon = self.epsilon or 100
        return bound

    def bounds(self, seeds: Array) -> tuple[Array, Array]:
        return np.minimum(seeds, self.space.low), np.maximum(seeds, self.space.high)

    def project(self, seeds: Array, inputs: Array) -> Array:
        """Keeps the largest changes."""
        order = np.argsort(-flat(np.abs(inputs - seeds) / self.space.scale), axis=1, kind="stable")
        kept = np.zeros(order.shape, bool)
        np.put_along_axis(kept, order[:, : int(self.epsilon or 0)], True, axis=1)
        return np.where(kept.reshape(inputs.shape), inputs, seeds)
