"""Constraints that bound a norm of the change."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, flat
from ..core.errors import InputError
from ..spaces import Space
from .base import Constraint


@dataclass(eq=False)
class Linf(Constraint):
    """Any value may change by up to `epsilon`: by default 16/255 of its channel's range."""

    name = "linf"

    def bind(self, space: Space) -> Self:
        bound = super().bind(space)
        if self.epsilon is None and bound._is_table:
            raise InputError("The linf constraint needs --epsilon for a table, in its own units.")
        if np.ndim(bound._most_change) == 0:  # A run records it, unless it differs by channel.
            bound.epsilon = self.epsilon or float(bound._most_change)
        return bound

    @property
    def _most_change(self) -> Any:
        return self.epsilon or np.maximum(16 * self.space.scale, self.space.grid)

    def project(self, seeds: Array, inputs: Array) -> Array:
        return inputs

    # The defaults give the same results, but clip more often.
    def corner(self, seeds: Array, inputs: Array, gradient: Array) -> Array:
        return self._extremes(seeds, inputs, gradient)

    def limit(self, seeds: Array, inputs: Array) -> Array:
        return self.clip(seeds, inputs)


@dataclass(eq=False)
class L0(Constraint):
    """`epsilon` is how many values may change: by default 100, as in DeepConcolic."""

    name = "l0"
    _most_change = None

    def bind(self, space: Space) -> Self:
        if self.epsilon is not None and self.epsilon != int(self.epsilon):
            raise InputError(
                f"Under l0, epsilon counts values. Give a whole number, not {self.epsilon:g}."
            )
        bound = super().bind(space)
        bound.epsilon = self.epsilon or 100
        return bound

    def project(self, seeds: Array, inputs: Array) -> Array:
        """Keeps the largest changes."""
        order = np.argsort(-flat(np.abs(inputs - seeds) / self.space.scale), axis=1, kind="stable")
        kept = np.zeros(order.shape, bool)
        np.put_along_axis(kept, order[:, : int(self.epsilon or 0)], True, axis=1)
        return np.where(kept.reshape(inputs.shape), inputs, seeds)


@dataclass(eq=False)
class Chain(Constraint):
    """A chain of small steps may end anywhere in the range, so the gate checks only the range.

    Attributes:
        link: The epsilon of each step, to which the method keeps.
    """

    link: float | None
    name = "chain"

    def project(self, seeds: Array, inputs: Array) -> Array:
        return inputs
