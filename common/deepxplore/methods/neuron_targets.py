"""Draws uncovered neurons for a search to push, and gives up on those that never move."""

import numpy as np

from ..core.arrays import Array, Generator
from ..criteria import Criterion

_PATIENCE = 200


class NeuronTargets:
    def __init__(self, criterion: Criterion, abandoned: Array) -> None:
        self.criterion = criterion
        self._abandoned = abandoned
        self._goals = np.broadcast_to(np.asarray(criterion.goals()), criterion.covered.shape)
        self._tries = np.zeros(len(abandoned), int)
        self._least = np.full(len(abandoned), np.inf)
        self._most = np.full(len(abandoned), -np.inf)

    def draw(self, count: int, rng: Generator) -> tuple[Array, Array, Array]:
        """Neurons, weights and goals, each [count, 1]. The weights are 0 when nothing is left."""
        open_cells = np.flatnonzero(~self.criterion.covered & ~self._abandoned[:, None])
        cells = rng.choice(open_cells, (count, 1)) if len(open_cells) else np.zeros((count, 1), int)
        neurons, within = np.divmod(cells, self.criterion.cells)
        weights = np.full((count, 1), float(len(open_cells) > 0))
        return neurons, weights, self._goals[neurons, within]

    def observe(self, neurons: Array, values: Array) -> None:
        np.add.at(self._tries, neurons, 1)
        np.fmin.at(self._least, neurons, values)
        np.fmax.at(self._most, neurons, values)
        self._abandoned |= (self._tries >= _PATIENCE) & (self._least == self._most)
