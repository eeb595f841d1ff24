"""Binary features that may only be switched on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, Generator
from ..core.errors import InputError
from ..spaces import Space
from .base import Constraint, Move, Passes, undo_pieces

_MOST_PER_MOVE = 4


@dataclass(eq=False)
class Additions(Constraint):
    """Some features may go from 0 to 1, and nothing else changes.

    Inputs never leave the grid, and each move makes few passes over them, since a row may hold
    half a million features.

    Attributes:
        allowed: The indices of the features that may be added.
    """

    allowed: Sequence[int] = field(repr=False)
    name = "additions"
    wider = "more seeds"
    reversible = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.allowed = np.asarray(self.allowed, int).tolist()
        self._mask = np.zeros(0, bool)

    def bind(self, space: Space) -> Self:
        if space.kind != "sparse" or not len(self.allowed) or max(self.allowed) >= space.size:
            raise InputError(
                "The additions constraint needs binary features, some of them allowed."
            )
        bound = super().bind(space)
        bound._mask = np.zeros(space.size, bool)
        bound._mask[list(self.allowed)] = True
        return bound

    def project(self, seeds: Array, inputs: Array) -> Array:
        return (((inputs > 0.5) & self._mask) | (seeds > 0)).astype(seeds.dtype)

    limit = finish = project

    def snap(self, seeds: Array, inputs: Array) -> Array:
        return inputs

    def allows(self, seeds: Array, inputs: Array) -> Array:
        return np.all(self.project(seeds, inputs) == inputs, axis=1)

    def step(
        self, seeds: Array, inputs: Array, gradient: Array, size: float, rng: Generator
    ) -> Array:
        """Add the one most useful feature."""
        gains = gradient * (self._mask & (inputs == 0))
        rows, moved = np.flatnonzero(gains.max(axis=1) > 0), inputs.copy()
        moved[rows, gains.argmax(axis=1)[rows]] = 1
        return moved

    def unchecked_move(
        self, inputs: Array, gradient: Array, size: Any, light_gain: float, rng: Generator
    ) -> Array:
        return np.maximum(inputs, self._mask & (gradient > 0))

    def reach(
        self, seeds: Array, inputs: Array, gradient: Array, gain: Array, pace: Array, rng: Generator
    ) -> Move:
        """Add the most useful features. The last is the weakest that suffices, since an addition
        that carries all models across the boundary cannot be taken back.
        """
        moved, available = inputs.copy(), np.zeros(len(inputs))
        for row, missing in enumerate(gain):
            useful = np.flatnonzero(gradient[row] > 0)
            useful = useful[self._mask[useful] & (inputs[row, useful] == 0)]
            gains = gradient[row, useful]
            available[row] = gains.sum()
            for _ in range(min(_MOST_PER_MOVE, len(useful))):
                enough = gains >= missing
                best = np.where(enough, gains, np.inf).argmin() if enough.any() else gains.argmax()
                moved[row, useful[best]] = 1
                missing, gains[best] = missing - gains[best], 0
                if missing <= 0:
                    break
        return Move(moved, available)

    def mutate(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        moved = inputs.copy()
        moved[np.arange(len(inputs)), rng.choice(np.flatnonzero(self._mask), len(inputs))] = 1
        return moved

    draw = mutate

    def shrink(self, seeds: Array, inputs: Array, passes: Passes) -> Array:
        pieces = [list(np.argwhere(added)) for added in inputs != seeds]
        return undo_pieces(seeds, inputs, pieces, passes)
