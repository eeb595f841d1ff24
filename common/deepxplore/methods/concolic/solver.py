"""The input nearest to a test that takes a neuron past a bound, with the earlier pattern held.

With the pattern held, a cone is linear, and each of its bends gives a wall that the input must
not cross. HiGHS gets the target first, and then only the walls that its answers run into.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...models.piecewise.network import Cone, Network, Node
from ...models.piecewise.operations import Affine, sparse

_MARGIN = 2e-4
_TOLERANCE = 1e-6
_WALLS_AT_ONCE = 128


class Flip(NamedTuple):
    """For sign-sign coverage: the kinks whose signs must hold, and the one argument that flips."""

    kinks: Sequence[int]
    kink: int
    argument: int


def _held(cone: Cone, start: Array, sign: int, flip: Flip | None) -> Network:
    """A linear network that gives the target, times its sign, and then every wall."""
    values, nodes, sizes = cone.forward(start[:, None]), {}, dict(cone.sizes)
    ends, spare = [cone.last], cone.last + 1
    for number, node in cone.nodes.items():
        arguments = node.arguments(values).copy()
        if flip and number == flip.kink:
            arguments[flip.argument] = -1 if arguments[flip.argument, 0] > 0 else 1
        piece, walls = node.operation.piece(arguments)
        nodes[number] = Node(piece, node.sources, node.reads)
        if walls:
            nodes[spare], sizes[spare] = Node(walls, node.sources, node.reads), len(walls.bias)
            ends.append(spare)
            spare += 1
    sizes[spare] = sum(sizes[end] for end in ends)
    signs = np.concatenate([[sign], np.ones(sizes[spare] - 1)])
    nodes[spare] = Node(Affine.of(sparse().diags_array(signs, format="csr")), tuple(ends))
    return Network(nodes, sizes)


def _conditions(cone: Cone, inputs: Array, flip: Flip) -> dict[int, Array]:
    values = cone.forward(inputs[:, None])
    return {kink: cone.nodes[kink].arguments(values)[:, 0] for kink in flip.kinks}


def nearest(
    cone: Cone,
    start: Array,
    box: tuple[Array, Array, Array, Array],
    sign: int,
    goal: float,
    flip: Flip | None = None,
    seconds: float = np.inf,
) -> Array | None:
    """An input on the grid on which the cone's one result, times `sign`, is above `goal`.

    `box` has each value's least, greatest, grid and scale. Distances are in units of the scale.
    """
    from scipy.optimize import Bounds, LinearConstraint, milp

    (low, high, grid, scale), deadline = box, time.monotonic() + seconds
    start, unit, count = start.astype(np.float64), np.where(grid > 0, grid, scale), len(start)
    held = _held(cone, start, sign, flip)
    values = held.forward(start[:, None])
    before = values[held.last][:, 0]
    needed = np.where(before < 0, 2 * _MARGIN, np.minimum(before / 2, _MARGIN))
    needed[0] = goal + _MARGIN / 10
    wanted = {}
    if flip:
        wanted = {kink: sums > 0 for kink, sums in _conditions(cone, start, flip).items()}
        wanted[flip.kink][flip.argument] ^= True

    def works(inputs: Array) -> bool:
        now = _conditions(cone, inputs, flip) if flip else {}
        same = all(((now[kink] > 0) == wanted[kink]).all() for kink in wanted)
        clear = not flip or abs(now[flip.kink][flip.argument]) > _MARGIN
        return same and clear and sign * cone.outputs(inputs[:, None])[0, 0] > goal

    moves, ones = sparse().diags_array(unit / scale), np.ones((count, 1))
    within = LinearConstraint(sparse().block_array([[moves, ones], [-moves, ones]]), 0, np.inf)
    bounds = Bounds(np.append((low - start) / unit, 0), np.append((high - start) / unit, np.inf))
    rows, least, taken = np.zeros((0, count + 1)), np.zeros(0), np.zeros(len(before), bool)
    crossed, whole = np.array([0]), np.zeros(count + 1)
    while (left := deadline - time.monotonic()) > 0:
        if len(crossed):
            weights = np.zeros((len(before), len(crossed)))
            weights[crossed, np.arange(len(crossed))] = taken[crossed] = 1
            new = held.backward(weights, values).T * unit
            size = np.maximum(np.abs(new).max(axis=1), 1e-12)
            rows = np.vstack([rows, np.pad(new / size[:, None], ((0, 0), (0, 1)))])
            least = np.append(least, (needed - before)[crossed] / size)
        constraints = [within, LinearConstraint(rows, least, np.inf)]
        options = {"time_limit": left} if np.isfinite(left) else {}
        distance = np.eye(1, count + 1, count)[0]
        answer = milp(
            distance, constraints=constraints, bounds=bounds, integrality=whole, options=options
        ).x
        if answer is None:
            return None
        change = answer[:-1]
        shortfall = needed - held.outputs((start + unit * change)[:, None])[:, 0]
        crossed = np.flatnonzero((shortfall > _TOLERANCE) & ~taken)
        crossed = crossed[np.argsort(-shortfall[crossed])[:_WALLS_AT_ONCE]]
        if len(crossed):
            continue
        helpful = np.where(
            rows[0, :-1] > 0, np.ceil(change - _TOLERANCE), np.floor(change + _TOLERANCE)
        )
        for rounded in (np.rint(change), helpful):
            inputs = np.clip(start + unit * np.where(grid > 0, rounded, change), low, high)
            if works(inputs):
                return inputs
        if whole.any() or not grid.any():
            return None
        whole[:-1] = grid > 0  # Rounding spoilt it, so ask for whole steps.
    return None
