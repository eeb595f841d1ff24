"""Oracles that read scores as plain values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import check_number
from .base import Oracle, float_error, plain_text
from .directions import Directions, apart, between_pairs


@dataclass(frozen=True)
class Tolerance(Oracle):
    """Regressors disagree when two of them are more than `tolerance` apart on some output."""

    tolerance: float
    name = "tolerance"
    task = "regression"
    takes_labels = True

    def __post_init__(self) -> None:
        check_number("tolerance", self.tolerance, strict=True)

    @property
    def safety(self) -> float:
        return 1e-3 * self.tolerance

    def margin(self, scores: Array) -> Array:
        return self.gap(scores) - self.tolerance - float_error(scores)

    def is_right(self, answers: Array, labels: Array) -> Array:
        return np.abs(answers - labels) <= self.tolerance

    def directions(self, scores: Array) -> Directions:
        return apart(scores, self.tolerance)


@dataclass(frozen=True)
class Steering(Tolerance):
    """Angles disagree when two are over `tolerance` apart and not all steer the same way."""

    tolerance: float = 0.2
    name = "steering"
    drawn_as = "arrows"

    def margin(self, scores: Array) -> Array:
        angles = scores[..., 0]
        opposed = np.minimum(angles.max(axis=0), -angles.min(axis=0))
        return np.minimum(super().margin(scores), opposed)

    def support(self, seed_scores: Array) -> Array:
        return np.where(seed_scores.mean(axis=0) < 0, -1, 1).astype(np.float32)

    def directions(self, scores: Array) -> Directions:
        """For each pair, the nearest angles that are a tolerance apart, on both sides of zero."""

        def opposed(left: Array, right: Array) -> tuple[Array, Array, Array, Array]:
            left, right, tolerance = left[..., 0], right[..., 0], self.tolerance
            top = np.clip((left + right + tolerance) / 2, 0.05 * tolerance, 0.95 * tolerance)
            rise, fall = np.maximum(top - left, 0), np.maximum(right - top + tolerance, 0)
            weights = np.where(rise > 0, 1, 0.25), np.where(fall > 0, -1, -0.25)
            return rise + fall, np.zeros(left.shape, int), *weights

        return between_pairs(scores, opposed)

    def answer_text(self, answer: Any, class_names: Sequence[str]) -> str:
        if not isinstance(answer, float):
            return plain_text(answer, ())
        return f"{abs(np.degrees(answer)):.1f}° {'left' if answer > 0 else 'right'}"

    def gap_text(self, gap: float) -> str:
        return f"{np.degrees(gap):.1f}°"

    def _apart(self, first: Array, second: Array) -> Array:
        return ((first > 0) != (second > 0)).sum(axis=-1)  # The dissenter steers the other way.


@dataclass(frozen=True)
class NonFinite(Oracle):
    """Fails when any model gives NaN or an infinite value. One model is enough."""

    name = "nonfinite"
    min_models = 1
    needs_finite_scores = False

    def margin(self, scores: Array) -> Array:
        return np.where(np.isfinite(scores).all(axis=(0, 2)), -1.0, 1.0)

    def gap(self, scores: Array) -> Array:
        return np.zeros(scores.shape[1])

    def dissenter(self, scores: Array, seed_scores: Array) -> Array:
        return np.isfinite(scores).all(axis=2).argmin(axis=0)
