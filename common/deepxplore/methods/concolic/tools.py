"""Three ways to take neurons past their bounds: gradients, the solver, and single pixels.

Each works on a cone alone, with a column per neuron, and returns its best try for each.
"""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, Generator
from ...models.piecewise.network import Cone
from .solver import Flip, nearest

TRIES = 6
"""The most attempts of one tool on one cell."""
_STARTS = 4
_MOST_PIXELS = 100


@dataclass
class Attempt:
    """What a tool works on.

    Attributes:
        results: For each column, the cone's result that must rise, times its sign, above its goal.
        starts, low, high: [values of the field, columns].
        grid, scale: Those of the space, for each value of the field.
        room: Under l0, how many more values each column may change.
    """

    cone: Cone
    results: Array
    signs: Array
    goals: Array
    starts: Array
    low: Array
    high: Array
    grid: Array
    scale: Array
    room: Array
    flip: Flip | None
    steps: int
    seconds: float
    rng: Generator

    def excess(self, inputs: Array) -> Array:
        """For an attempt on one neuron: by how much each of these inputs passes its goal."""
        return self.signs[0] * self.cone.outputs(inputs)[0] - self.goals[0]


def ascend(attempt: Attempt) -> Array:
    """Sign steps that shrink, from each test and from random corners of its box."""
    cone, count, grid = attempt.cone, len(attempt.results), attempt.grid[:, None]
    origins, low, high = (np.tile(a, _STARTS) for a in (attempt.starts, attempt.low, attempt.high))
    column = np.tile(np.arange(count), _STARTS)
    results, signs, goals = attempt.results[column], attempt.signs[column], attempt.goals[column]
    inputs = np.where(attempt.rng.random(low.shape) < 0.5, low, high)
    inputs[:, :count] = attempt.starts
    best, most, going = inputs.copy(), np.full(len(results), -np.inf), np.arange(len(results))
    for step in range(attempt.steps + 1):
        change = (inputs - origins)[:, going]
        change = np.where(grid > 0, np.rint(change / np.where(grid > 0, grid, 1)) * grid, change)
        rounded = np.clip(origins[:, going] + change, low[:, going], high[:, going])
        rounded = rounded.astype(np.float32)
        values, columns = cone.forward(rounded), np.arange(len(going))
        excess = signs[going] * values[cone.last][results[going], columns] - goals[going]
        better = excess > most[going]
        best[:, going[better]], most[going[better]] = rounded[:, better], excess[better]
        unfinished = most.reshape(_STARTS, count).max(axis=0)[column[going]] <= 0
        if not unfinished.any() or step == attempt.steps:
            break
        weights = np.zeros_like(values[cone.last])
        weights[results[going], columns] = signs[going]
        direction, going = np.sign(cone.backward(weights, values))[:, unfinished], going[unfinished]
        size = 0.5 * (1 - step / attempt.steps) ** 2 + 0.01
        moved = inputs[:, going] + size * (high - low)[:, going] * direction
        inputs[:, going] = np.clip(moved, low[:, going], high[:, going])
    # Among those that pass, the ascent from the test itself comes first.
    chosen = np.minimum(most, 1e-30).reshape(_STARTS, count).argmax(axis=0)
    return best[:, chosen * count + np.arange(count)]


def solve(attempt: Attempt) -> Array:
    """The nearest input with the test's own pattern of activations."""
    [sign], [goal] = attempt.signs, attempt.goals
    start, low, high = attempt.starts[:, 0], attempt.low[:, 0], attempt.high[:, 0]
    box = (low, high, attempt.grid, attempt.scale)
    found = nearest(attempt.cone, start, box, sign, goal, attempt.flip, attempt.seconds)
    return (start if found is None else found)[:, None]


def pixels(attempt: Attempt) -> Array:
    """The paper's L0 search: rank the values, change the fewest that do, and restore any spare."""
    start, low, high = attempt.starts[:, 0], attempt.low[:, 0], attempt.high[:, 0]
    alone = np.eye(len(start), dtype=bool)
    lowered = attempt.excess(np.where(alone, low[:, None], start[:, None]))
    raised = attempt.excess(np.where(alone, high[:, None], start[:, None]))
    ends = np.where(raised > lowered, high, low)
    order = np.argsort(-np.maximum(lowered, raised), kind="stable")
    order = order[ends[order] != start[order]][: min(_MOST_PIXELS, attempt.room[0])]
    if not len(order):
        return attempt.starts
    prefixes = np.where(alone[:, order].cumsum(axis=1) > 0, ends[:, None], start[:, None])
    if not (passing := np.flatnonzero(attempt.excess(prefixes) > 0)).size:
        return attempt.starts
    found, changed = prefixes[:, passing[0]], order[: passing[0] + 1]
    while len(changed) > 1:
        excess = attempt.excess(np.where(alone[:, changed], start[:, None], found[:, None]))
        if excess.max() <= 0:
            break
        spare = changed[excess.argmax()]
        found[spare], changed = start[spare], changed[changed != spare]
    return found[:, None]


TOOLS = {"gradient": ascend, "solver": solve, "pixels": pixels}
"""By the name that a run's lines give as `via`."""
