"""What each cell of a criterion asks of a test."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...criteria import NBC, SNAC, Criterion, NeuronCoverage, SignSign
from ...judging.claims.new_coverage import Sides


@dataclass
class Targets:
    """Each cell's neuron must pass a bound."""

    cells: Sides
    flips = False

    def nearness(self, values: Array, cells: Array, factors: Array) -> Array:
        """[tests, cells]. `factors` make the layers' values comparable."""
        own = self.cells[cells]
        return own.sign * (values[:, own.neuron] - own.bound) * factors[own.neuron]

    def sides(self, cells: Array, starts: Array) -> Sides:
        """What to ask of new tests. `starts` has the neurons of the tests that they come from."""
        return self.cells[cells]

    def out_of_reach(self, low: Array, high: Array) -> Array:
        own = self.cells
        return np.where(own.sign > 0, high[own.neuron] <= own.bound, low[own.neuron] >= own.bound)


class Flips(Targets):
    """Each cell's condition and decision must both change sign."""

    flips = True

    def nearness(self, values: Array, cells: Array, factors: Array) -> Array:
        own, sizes = self.cells[cells], np.abs(values) * factors
        return -sizes[:, own.neuron] - sizes[:, own.condition]

    def sides(self, cells: Array, starts: Array) -> Sides:
        own, rows = self.cells[cells], np.arange(len(cells))
        own.sign = np.where(starts[rows, own.neuron] > 0, -1, 1)
        own.condition_sign = np.where(starts[rows, own.condition] > 0, -1, 1)
        return own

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
