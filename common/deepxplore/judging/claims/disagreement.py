"""The usual claim: the oracle says that the models disagree."""

from typing import Any

from ...core.arrays import Array
from ...core.text import plural
from ...oracles import Oracle
from ..batch import Batch
from .base import Claim


class Disagreement(Claim):
    kind = "disagreement"

    @staticmethod
    def min_models(oracle: Oracle | type[Oracle]) -> int:
        return oracle.min_models

    @staticmethod
    def headline(found: int) -> str:
        return plural(found, "finding") if found else "No findings"

    def holds(self, batch: Batch[Any], inputs: Array, scores: Array, *, safely: bool) -> Array:
        return self.margin(scores) > (self.oracle.safety if safely else 0)

    def fields(self, batch: Batch[Any], scores: Array) -> dict[str, Array]:
        return super().fields(batch, scores) | {
            "dissenter": self.oracle.dissenter(scores, batch.seed_scores),
            "margin": self.margin(scores),
            "gap": self.oracle.gap(scores),
            "near_tie": self.oracle.near_tie(scores),
            **self.oracle.facts(scores),
        }
