"""The oracle for embeddings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from .base import Oracle
from .directions import Directions

_OPPOSITE = 2.0
# Float32 error turns a vector by about this angle.
_ANGLE_ERROR = 1e-5


def _unit(vectors: Array) -> tuple[Array, Array]:
    """The vectors at length 1, and their lengths. A zero vector stays zero."""
    vectors = np.asarray(vectors, np.float64)
    length = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(length > 0, length, 1), length


def _distances(first: Array, second: Array) -> Array:
    """The cosine distances of vectors that `_unit` gave."""
    distance = np.square(first - second).sum(axis=-1) / 2
    return np.where(first.any(axis=-1) == second.any(axis=-1), distance, _OPPOSITE)


def _widest(vectors: Array) -> Array:
    units = _unit(vectors)[0]
    return np.max([_distances(units[at:], one).max(axis=0) for at, one in enumerate(units)], axis=0)


@dataclass(frozen=True)
class Cosine(Oracle):
    """Embeddings disagree when two have a cosine distance (1 - cosine) above `tolerance`.

    A zero vector disagrees with every other vector.
    """

    tolerance: float = 0.05
    name = "cosine"
    task = "embedding"

    def __post_init__(self) -> None:
        if not 0 < self.tolerance < _OPPOSITE:
            raise InputError(
                "The tolerance of an embedding is a cosine distance above 0 and below 2, such as "
                f"0.05, not {self.tolerance!r}."
            )

    @property
    def safety(self) -> float:
        return 1e-3 * min(self.tolerance, _OPPOSITE - self.tolerance)

    @property
    def _chord(self) -> float:
        """How far apart two unit vectors are at the tolerance."""
        return math.sqrt(2 * self.tolerance)

    def margin(self, scores: Array) -> Array:
        return self.gap(scores) - self.tolerance - _ANGLE_ERROR * self._chord

    def gap(self, scores: Array) -> Array:
        return _widest(scores)

    def support(self, seed_scores: Array) -> Array:
        return _unit(_unit(seed_scores)[0].sum(axis=0))[0].astype(np.float32)

    def directions(self, scores: Array) -> Directions:
        """For each pair, lengthen the chord between the unit vectors.

        Unlike the cosine, it has a slope where the two are nearly equal.
        """
        (units, lengths), (models, count, width) = _unit(scores), scores.shape
        pairs, rows = np.column_stack(np.triu_indices(models, 1)), np.arange(count)
        chords = np.stack([np.linalg.norm(units[a] - units[b], axis=1) for a, b in pairs], axis=1)

        def weights(choice: Array) -> Array:
            first, second = pairs[choice].T
            along, chord = _unit(units[first, rows] - units[second, rows])
            # Equal vectors have no chord, so push along the axis that is most across them.
            across = np.arange(width) == np.abs(units[first, rows]).argmin(axis=1)[:, None]
            along = np.where(chord > _ANGLE_ERROR, along, across)
            result = np.zeros((count, models, width), np.float32)
            for model, sign in ((first, 1), (second, -1)):
                unit, length = units[model, rows], lengths[model, rows]
                turn = along - unit * (along * unit).sum(axis=1, keepdims=True)
                result[rows, model] = sign * self._chord * turn / np.where(length > 0, length, 1)
            return result

        owners = (pairs[..., None] == np.arange(models)).any(axis=1)
        shortfall = self._chord * (self._chord - chords)
        return Directions(shortfall, np.broadcast_to(owners, (count, *owners.shape)), weights)

    def answer_text(self, answer: Any, class_names: Sequence[str]) -> str:
        values = np.array(answer, np.float64, ndmin=1)
        if not values.any():
            return "a zero vector"
        shown = ", ".join(f"{value:.2g}" for value in values[:3])
        return f"[{shown}{', …' if len(values) > 3 else ''}] of length {np.linalg.norm(values):.3g}"

    def difference_text(self, answers: Sequence[Any]) -> str:
        vectors = np.array(answers, np.float64).reshape(len(answers), -1)
        if len({vector.any() for vector in vectors}) > 1:
            return "a zero vector against a non-zero one"
        return f"cosine distance {_widest(vectors):.4g}"

    def _apart(self, first: Array, second: Array) -> Array:
        return _distances(_unit(first)[0], _unit(second)[0])
