"""Directions towards a disagreement. Each is a weighted sum of scores that has to rise."""

from collections.abc import Callable, Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array


class Directions(NamedTuple):
    """The same number of directions for every input.

    Attributes:
        shortfall: [inputs, directions]. How far each sum has to rise.
        models: [inputs, directions, models]. Whose scores are in each sum.
        weights: Given one direction per input, its weights [inputs, models, outputs]. They are
            made on demand, since all of them would grow with the models squared times the outputs.
    """

    shortfall: Array
    models: Array
    weights: Callable[[Array], Array]


def _no_weights(scores: Array) -> Array:
    return np.zeros(scores.swapaxes(0, 1).shape, np.float32)


def over_boundaries(scores: Array, lead: Array, terms: Sequence[tuple[Array, Any]]) -> Directions:
    """Directions that each take one model over one of its decision boundaries.

    `lead` is [models, inputs, boundaries]. Each term is an output and its weight, in that shape.
    """
    models, count, each = lead.shape

    def weights(choice: Array) -> Array:
        model, boundary = np.divmod(choice, each)
        rows, result = np.arange(count), _no_weights(scores)
        for term in terms:
            output, weight = (np.broadcast_to(a, lead.shape)[model, rows, boundary] for a in term)
            result[rows, model, output] = weight
        return result

    owners = np.repeat(np.eye(models, dtype=bool), each, axis=0)
    shortfall = lead.swapaxes(0, 1).reshape(count, -1)
    return Directions(shortfall, np.broadcast_to(owners, (count, *owners.shape)), weights)


def between_pairs(scores: Array, push: Callable[[Array, Array], Sequence[Any]]) -> Directions:
    """A direction for each ordered pair of models.

    From two models' scores, `push` gives per input the shortfall, the output to push, and its
    weight in the first and in the second model.
    """
    pairs = np.array(list(permutations(range(len(scores)), 2)), int).reshape(-1, 2)
    count = scores.shape[1]
    table = np.zeros((4, count, len(pairs)))
    for direction, (first, second) in enumerate(pairs):
        table[..., direction] = np.broadcast_arrays(*push(scores[first], scores[second]))

    def weights(choice: Array) -> Array:
        rows, result = np.arange(count), _no_weights(scores)
        _, output, *both = table[:, rows, choice]
        for model, weight in zip(pairs[choice].T, both, strict=True):
            result[rows, model, output.astype(int)] = weight
        return result

    owners = (pairs[..., None] == np.arange(len(scores))).any(axis=1)
    return Directions(table[0], np.broadcast_to(owners, (count, *owners.shape)), weights)


def apart(scores: Array, distance: float | Array) -> Directions:
    """Push two models this far apart, on the output where they already differ most."""

    def push(high: Array, low: Array) -> Sequence[Any]:
        return distance - (high - low).max(axis=1), (high - low).argmax(axis=1), 1, -1

    return between_pairs(scores, push)


def up_the_margin(margin: Callable[[Array], Array], scores: Array) -> Directions:
    """For any oracle: up its margin's numerical slope, then each pair of models apart."""
    scores = scores.astype(np.float64)
    here, slopes = np.asarray(margin(scores), np.float64), _no_weights(scores)
    nudge = 1e-4 * (np.abs(scores).max(axis=(0, 2)) + 1e-6)
    for model, output in np.ndindex(slopes.shape[1:]):
        nudged = scores.copy()
        nudged[model, :, output] += nudge
        slopes[:, model, output] = (margin(nudged) - here) / nudge
    pairs = apart(scores, 2 * np.ptp(scores, axis=0).max(axis=1) + 1000 * nudge)

    def weights(choice: Array) -> Array:
        if not choice.any():
            return slopes
        return np.where(choice[:, None, None] == 0, slopes, pairs.weights(choice - 1))

    shortfall = np.column_stack([np.maximum(-here, 0), pairs.shortfall + np.abs(here)[:, None]])
    owners = np.concatenate([np.abs(slopes).sum(axis=2)[:, None] > 0, pairs.models], axis=1)
    return Directions(shortfall, owners, weights)
