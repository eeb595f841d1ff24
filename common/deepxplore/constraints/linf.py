"""L∞: every value may move a little."""

from dataclasses import dataclass
from typing import Self

from ..core.arrays import Array
from ..core.errors import InputError
from ..spaces import Space
from .base import Constraint


@dataclass(eq=False)
class Linf(Constraint):
    """Any value may change by up to `epsilon`: by default 16/255 of the inputs' range."""

    name = "linf"

    def bind(self, space: Space) -> Self:
        if self.epsilon is None and space.has_columns:
            raise InputError("The linf constraint needs --epsilon for a table, in its own units.")
        bound = super().bind(space)
        bound.epsilon = self.epsilon or max(16 * space.scale, space.grid)
        return bound

    def project(self, seeds: Array, inputs: Array) -> Array:
        return inputs

    def corner(self, seeds: Array, inputs: Array, gradient: Array) -> Array:
        return self._extremes(seeds, inputs, gradient)

    def limit(self, seeds: Array, inputs: Array) -> Array:
        return self.clip(seeds, inputs)
