"""Bounds on every neuron over a box of inputs.

Intervals come first. Each neuron is then bounded by a linear function of the input, found by going
back through its cone with a line above or below each bend (after Zhang et al., NeurIPS 2018).
"""

import time
from itertools import cycle

import numpy as np

from ...core.arrays import Array
from .network import Cone, Values
from .view import Piecewise

# float32 may stray from the exact sums by this share of a neuron's size.
_ROUNDING = 1e-5
_MOST_AT_ONCE = 128
_MOST_BOXES = 8
_FEW_VALUES, _MOST_PIECES = 16, 256


def bounds_over_boxes(
    view: Piecewise, lows: Array, highs: Array, seconds: float
) -> tuple[Array, Array]:
    """Many boxes are replaced by one that holds them all. Those with few sides are cut up, since
    the bounds of small pieces are tighter.
    """
    boxes = np.unique(np.stack([lows, highs], axis=1), axis=0).astype(np.float64)
    if len(boxes) > _MOST_BOXES:
        boxes = np.array([[lows.min(axis=0), highs.max(axis=0)]], np.float64)
    sides = np.flatnonzero((boxes[:, 0] < boxes[:, 1]).any(axis=0))
    for side in cycle(sides if len(sides) <= _FEW_VALUES else ()):
        if 2 * len(boxes) > _MOST_PIECES:
            break
        lower, upper = boxes.copy(), boxes.copy()
        lower[:, 1, side] = upper[:, 0, side] = boxes[:, :, side].mean(axis=1)
        boxes = np.concatenate([lower, upper])
    deadline = time.monotonic() + seconds
    bounds = np.array([neuron_bounds(view, low, high, deadline) for low, high in boxes])
    return bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)


def neuron_bounds(
    view: Piecewise, low: Array, high: Array, deadline: float = np.inf
) -> tuple[Array, Array]:
    """After the deadline, a `time.monotonic()`, the layers that are left get intervals alone."""
    lows, highs = ({0: np.asarray(end, np.float64).reshape(-1, 1)} for end in (low, high))
    layers = {layer.node: layer for layer in view.layers}
    for number, node in view.network.nodes.items():
        ends = node.arguments(lows), node.arguments(highs)
        lows[number], highs[number] = node.operation.interval(*ends)
        if number not in layers or number == view.layers[0].node:
            continue
        order = np.argsort(layers[number].sites, kind="stable")
        most = min(_MOST_AT_ONCE, max(32, int(np.bincount(layers[number].sites).max())))
        for start in range(0, len(order), most):
            if time.monotonic() < deadline:
                wanted = np.sort(order[start : start + most])
                least, greatest = _linear_bounds(view.network.cone(number, wanted), lows, highs)
                lows[number][wanted, 0] = np.maximum(lows[number][wanted, 0], least)
                highs[number][wanted, 0] = np.minimum(highs[number][wanted, 0], greatest)
    low = np.concatenate([lows[layer.node][:, 0] for layer in view.layers])
    high = np.concatenate([highs[layer.node][:, 0] for layer in view.layers])
    slack = _ROUNDING * (np.abs(low) + np.abs(high))
    return low - slack, high + slack


def _linear_bounds(cone: Cone, all_lows: Values, all_highs: Values) -> tuple[Array, Array]:
    lows = {at: all_lows[at][kept] for at, kept in cone.kept.items()}
    highs = {at: all_highs[at][kept] for at, kept in cone.kept.items()}
    count = cone.sizes[cone.last]
    totals, bound = {cone.last: np.hstack([-np.eye(count), np.eye(count)])}, np.zeros(2 * count)
    for number, node in reversed(cone.nodes.items()):
        ends = node.arguments(lows), node.arguments(highs)
        weights, constant = node.operation.relaxed(totals.pop(number), *ends)
        node.hand_back(weights, cone.sizes, totals)
        bound += constant
    bound += (totals[0] * np.where(totals[0] > 0, highs[0], lows[0])).sum(axis=0)
    return -bound[:count], bound[count:]
