"""The seeds and tests so far, and for each cell the one that comes nearest to covering it."""

from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...models.piecewise import Piecewise
from .targets import Targets


class Test(NamedTuple):
    """`seed` is its seed's place in the suite. `visit` is that of its line, or None for a seed."""

    input: Array
    seed: int
    visit: int | None


class Suite:
    """The tests, seeds first.

    Attributes:
        nearest: For each cell, a place in `tests`.
        moved: For each cell, whether that has changed since the cell was last tried.
    """

    def __init__(self, view: Piecewise, targets: Targets) -> None:
        self._view, self._targets, count = view, targets, len(targets.cells.neuron)
        self.tests: list[Test] = []
        self.nearest, self.nearness = np.zeros(count, int), np.full(count, -np.inf)
        self.moved = np.zeros(count, bool)
        self._factors = np.zeros(0)

    def add(self, tests: list[Test], values: Array, cells: Array) -> None:
        """`values` are their neurons, and `cells` those still worth following."""
        if not self.tests:
            # As in the paper, a layer's values count in units of their mean size.
            layers = np.split(np.abs(np.nan_to_num(values)), self._view.starts[1:-1], axis=1)
            means = [layer.mean() or 1.0 for layer in layers]
            self._factors = np.repeat(np.reciprocal(means), [*self._view.sizes.values()])
        nearness = np.nan_to_num(self._targets.nearness(values, cells, self._factors), nan=-np.inf)
        best, rows = nearness.max(axis=0), nearness.argmax(axis=0)
        nearer = best > self.nearness[cells]
        self.nearest[cells[nearer]] = len(self.tests) + rows[nearer]
        self.nearness[cells[nearer]], self.moved[cells[nearer]] = best[nearer], True
        self.tests += tests
