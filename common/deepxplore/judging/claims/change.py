"""The claim for one model: an allowed change alters its answer.

The oracle compares the model on the input with the same model on the seed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.text import plural
from ...models.base import Model
from ...oracles.directions import Directions
from ..batch import Batch
from .base import Claim


class Change(Claim):
    kind = "changed_answer"

    def __init__(self, models: Sequence[Model], *arguments: Any) -> None:
        if len(models) != 1:
            raise InputError(f"These findings are about one model. Give one, not {len(models)}.")
        super().__init__(models, *arguments)

    @staticmethod
    def headline(found: int) -> str:
        return plural(found, "changed answer") if found else "No changed answers"

    def compared(self, scores: Array, seed_scores: Array) -> Array:
        return np.concatenate([seed_scores, scores])

    def holds(self, batch: Batch[Any], inputs: Array, scores: Array, *, safely: bool) -> Array:
        return self.margin(scores, batch.seed_scores) > self.oracle.safety * safely

    def kept(self, scores: Array, seed_scores: Array) -> Array:
        """Whether the model gave its answer on the seed again."""
        margin = self.margin(scores, seed_scores)
        return np.isfinite(margin) & (margin <= 0)

    def shown_by_seeds(self, batch: Batch[Any]) -> Array:
        return np.zeros(len(batch), bool)

    def directions(self, scores: Array, seed_scores: Array) -> Directions:
        """The scores on the seed cannot move, so they are left out of each sum."""
        both = self.oracle.directions(self.compared(scores, seed_scores))
        return Directions(both.shortfall, both.models[..., 1:], lambda at: both.weights(at)[:, 1:])

    def fields(self, batch: Batch[Any], scores: Array) -> dict[str, Array]:
        both = self.compared(scores, batch.seed_scores)
        return super().fields(batch, scores) | {
            "dissenter": np.zeros(len(batch), int),
            "margin": self.margin(scores, batch.seed_scores),
            "gap": self.oracle.gap(both),
            "near_tie": self.oracle.near_tie(both),
            **self.oracle.facts(both),
        }
