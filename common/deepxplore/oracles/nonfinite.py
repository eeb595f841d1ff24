"""The oracle that looks for NaN."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from .base import Oracle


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
