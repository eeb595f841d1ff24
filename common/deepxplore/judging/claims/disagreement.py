"""The usual claim: the oracle says that the models disagree, or only some of them fail."""

from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.text import plural
from ...oracles import Oracle
from ..batch import Batch
from .base import Claim
from .change import Change


class Disagreement(Claim):
    kind = "disagreement"
    counts_real_rows = True

    @classmethod
    def suited(cls, models: int, oracle: Oracle | type[Oracle]) -> type[Claim]:
        return Change if models == 1 < oracle.min_models and cls is Disagreement else cls

    @staticmethod
    def min_models(oracle: Oracle | type[Oracle]) -> int:
        return oracle.min_models

    @staticmethod
    def headline(found: int) -> str:
        return plural(found, "finding") if found else "No findings"

    def holds(self, batch: Batch[Any], inputs: Array, scores: Array, *, safely: bool) -> Array:
        margin = self.margin(scores, batch.seed_scores)
        return (margin > self.oracle.safety * safely) | self.failed_alone(scores)

    def failed(self, scores: Array) -> Array:
        return np.asarray(self.failures(scores).all(axis=0))

    def shown_by_seeds(self, batch: Batch[Any]) -> Array:
        with np.errstate(all="ignore"):
            return super().shown_by_seeds(batch) | self.oracle.differs_by_a_tie(batch.seed_scores)

    def seed_fields(self, batch: Batch[Any]) -> dict[str, Array]:
        """No model has moved, so only one that stands apart from a majority is named."""
        fields, backwards = super().seed_fields(batch), batch.seed_scores[::-1]
        again = len(backwards) - 1 - self.oracle.dissenter(backwards, backwards)
        named = (fields["dissenter"] == again) | self.failed_alone(backwards)
        return fields | {"dissenter": np.where(named, fields["dissenter"].astype(object), None)}  # type: ignore[call-overload]

    def fields(self, batch: Batch[Any], scores: Array) -> dict[str, Array]:
        failures = self.failures(scores)
        fails = failures.any(axis=0)
        dissenter = self.oracle.dissenter(scores, batch.seed_scores)
        fields = super().fields(batch, scores) | {
            "dissenter": np.where(fails, failures.argmax(axis=0), dissenter),
            "margin": np.where(fails, 0, self.margin(scores, batch.seed_scores)),
            "gap": np.where(fails, 0, self.oracle.gap(scores)),
            "near_tie": self.oracle.near_tie(scores) & ~fails,
            **self.oracle.facts(scores),
        }
        if "confidences" in fields:
            fields["confidences"] = np.where(failures.T, 0, fields["confidences"])
        return fields
