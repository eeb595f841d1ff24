"""What each cell of a criterion asks of a test."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...criteria import NBC, SNAC, Criterion, NeuronCoverage, SignSign
from ...judging.claims.new_coverage import Sides
from ...models.piecewise import Piecewise


@dataclass
class Targets:
    """Each cell's neuron must pass a bound."""

    cells: Sides
    flips = False

    def nearness(self, values: Array, cells: Array, factors: Array) -> Array:
        """[tests, cells]. `factors` make the layers' values comparable."""
        sides = self.cells[cells]
        return sides.sign * (values[:, sides.neuron] - sides.bound) * factors[sides.neuron]

    def sides(self, cells: Array, starts: Array, view: Piecewise) -> Sides:
        """What to ask of new tests that come from the inputs `starts`."""
        return self.cells[cells]

    def out_of_reach(self, low: Array, high: Array) -> Array:
        neuron, bound = self.cells.neuron, self.cells.bound
        return np.where(self.cells.sign > 0, high[neuron] <= bound, low[neuron] >= bound)


class Flips(Targets):
    """Each cell's condition and decision must both change sign."""

    flips = True

    def nearness(self, values: Array, cells: Array, factors: Array) -> Array:
        sides, sizes = self.cells[cells], np.abs(values) * factors
        return -sizes[:, sides.neuron] - sizes[:, sides.condition]

    def sides(self, cells: Array, starts: Array, view: Piecewise) -> Sides:
        sides, rows = self.cells[cells], np.arange(len(cells))
        values = view.values(starts)
        sides.sign = np.where(values[rows, sides.neuron] > 0, -1, 1)
        sides.condition_sign = np.where(values[rows, sides.condition] > 0, -1, 1)
        return sides

    def out_of_reach(self, low: Array, high: Array) -> Array:
        steady = (low > 0) | (high <= 0)
        return steady[self.cells.neuron] | steady[self.cells.condition]


def targets_of(criterion: Criterion) -> Targets:
    """Of a criterion that has been started."""
    count = len(criterion.covered)
    neurons, up = np.arange(count), np.ones(count, int)
    if isinstance(criterion, NeuronCoverage):
        return Targets(Sides(neurons, up, np.full(count, criterion.threshold)))
    if isinstance(criterion, SNAC):
        return Targets(Sides(neurons, up, criterion.upper))
    if isinstance(criterion, NBC):
        bounds = np.column_stack([criterion.lower, criterion.upper]).ravel()
        return Targets(Sides(neurons.repeat(2), np.tile([-1, 1], count), bounds))
    if isinstance(criterion, SignSign):
        conditions = [*criterion.decisions.values()]
        decisions = np.repeat([*criterion.decisions], [*map(len, conditions)])
        return Flips(Sides(decisions, up, np.zeros(count), np.concatenate(conditions), up))
    raise InputError(
        f"The concolic method cannot aim at {criterion.name}. Use nc, nbc, snac or ssc."
    )
