"""Ways to make the models disagree, each as a weighted sum of scores that must rise."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..oracles.base import Labels, MultiLabel, Oracle, Steering, Tolerance

_RIVALS = 3


class Aims(NamedTuple):
    """`weights` is [inputs, aims, models, outputs]; `need`, how far to rise, is [inputs, aims]."""

    weights: Array
    need: Array


def is_boundary(oracle: Oracle) -> bool:
    """Whether aims are one model's decision boundary, and so stay the same along the way."""
    return isinstance(oracle, Labels | MultiLabel)


def find_aims(oracle: Oracle, scores: Array) -> Aims:
    """The aims from these scores [inputs, models, outputs]."""
    if is_boundary(oracle):
        return _boundaries(scores, isinstance(oracle, Labels))
    if isinstance(oracle, Steering):
        return _opposed_angles(scores, oracle.tolerance)
    if type(oracle) is Tolerance:
        return _drift_apart(scores, oracle.tolerance)
    return _uphill(oracle, scores)


def _boundaries(scores: Array, exclusive: bool) -> Aims:
    """For each model, its nearest rival classes, or the labels nearest to switching."""
    count, models, width = scores.shape
    rivals = min(_RIVALS, width - exclusive)
    weights = np.zeros((count, models, rivals, models, width), np.float32)
    order = np.argsort(-scores if exclusive else np.abs(scores), axis=2)
    row, model, rank = np.ogrid[:count, :models, :rivals]
    chosen = order[row, model, rank + exclusive]
    if exclusive:
        weights[row, model, rank, model, chosen] = 1
        weights[row, model, rank, model, order[row, model, 0]] = -1
        need = scores[row, model, order[row, model, 0]] - scores[row, model, chosen]
    else:
        weights[row, model, rank, model, chosen] = np.where(scores[row, model, chosen] > 0, -1, 1)
        need = np.abs(scores[row, model, chosen])
    return Aims(weights.reshape(count, models * rivals, models, width), need.reshape(count, -1))


def _for_pairs(scores: Array) -> tuple[list[tuple[int, int]], Aims]:
    pairs = list(permutations(range(scores.shape[1]), 2))
    shape = (len(scores), len(pairs))
    return pairs, Aims(np.zeros((*shape, *scores.shape[1:]), np.float32), np.zeros(shape))


def _drift_apart(scores: Array, tolerance: float | Array) -> Aims:
    pairs, aims = _for_pairs(scores)
    rows = np.arange(len(scores))
    for aim, (high, low) in enumerate(pairs):
        difference = scores[:, high] - scores[:, low]
        output = difference.argmax(axis=1)
        aims.weights[rows, aim, high, output], aims.weights[rows, aim, low, output] = 1, -1
        aims.need[:, aim] = tolerance - difference[rows, output]
    return aims


def _opposed_angles(scores: Array, tolerance: float) -> Aims:
    pairs, aims = _for_pairs(scores)
    for aim, (left, right) in enumerate(pairs):
        high, low = scores[:, left, 0], scores[:, right, 0]
        # The nearest pair of angles that are a tolerance apart, on both sides of zero.
        top = np.clip((high + low + tolerance) / 2, 0.05 * tolerance, 0.95 * tolerance)
        rise, fall = np.maximum(top - high, 0), np.maximum(low - top + tolerance, 0)
        aims.weights[:, aim, left, 0] = np.where(rise > 0, 1, 0.25)
        aims.weights[:, aim, right, 0] = np.where(fall > 0, -1, -0.25)
        aims.need[:, aim] = rise + fall
    return aims


def _uphill(oracle: Oracle, scores: Array) -> Aims:
    """For a user's own oracle: the slope of its margin, and then plain drifting apart."""

    def margin(values: Array) -> Array:
        return np.asarray(oracle.margin(values.swapaxes(0, 1)), np.float64)

    scores = scores.astype(np.float64)
    here, slopes = margin(scores), np.zeros(scores.shape, np.float32)
    nudge = 1e-4 * (np.abs(scores).max(axis=(1, 2)) + 1e-6)
    for model, output in np.ndindex(scores.shape[1:]):
        nudged = scores.copy()
        nudged[:, model, output] += nudge
        slopes[:, model, output] = (margin(nudged) - here) / nudge
    apart = _drift_apart(scores, 2 * np.ptp(scores, axis=1).max(axis=1) + 1000 * nudge)
    need = np.column_stack([np.maximum(-here, 0), apart.need + np.abs(here)[:, None]])
    return Aims(np.concatenate([slopes[:, None], apart.weights], axis=1), need)
