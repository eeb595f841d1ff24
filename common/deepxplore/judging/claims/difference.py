"""The claim of `check`: two models' outputs differ by more than float error."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core import reasons
from ...core.arrays import Array
from ...core.text import plural
from ...core.tolerances import CLEAR_DIFFERENCE
from ..batch import Batch, Rows
from .disagreement import Disagreement

# Float32 keeps too little of a probability that is nearer than e⁻⁷ to 0 or 1.
_DEEPEST_LOGIT = 7


@dataclass
class Probe(Rows):
    """What was done to each seed, in words."""

    probe: Array


def difference(scores: Array, link: str) -> Array:
    """Per input, the largest difference: in logits, or for values as a share of the largest."""
    if link == "softmax":
        scores = scores - scores.max(axis=-1, keepdims=True)
    if link != "identity":
        return np.ptp(np.clip(scores, -_DEEPEST_LOGIT, _DEEPEST_LOGIT), axis=0).max(axis=-1)
    size = np.abs(scores).max(axis=(0, 2))
    return np.ptp(scores, axis=0).max(axis=-1) / np.maximum(size, 1e-30)


class Difference(Disagreement):
    kind = "difference"
    missed = reasons.NO_DIFFERENCE
    marks_outliers = counts_real_rows = False

    @staticmethod
    def headline(found: int) -> str:
        return f"{plural(found, 'input')} with different outputs,"

    def holds(self, batch: Batch[Any], inputs: Array, scores: Array, *, safely: bool) -> Array:
        with np.errstate(all="ignore"):
            differs = difference(scores, self.oracle.link) > CLEAR_DIFFERENCE * (1 + safely)
        return differs | self.failed_alone(scores)

    def shown_by_seeds(self, batch: Batch[Any]) -> Array:
        """The search is for a larger difference, whatever the seed shows."""
        return np.zeros(len(batch), bool)

    def miss_fields(self, batch: Batch[Any], row: int | np.intp) -> dict[str, Any]:
        return {"probe": batch.goal.probe[row]} if batch.goal else {}

    def fields(self, batch: Batch[Any], scores: Array) -> dict[str, Array]:
        probe = vars(batch.goal) if batch.goal else {}
        return super().fields(batch, scores) | {"dissenter": np.full(len(batch), None), **probe}
