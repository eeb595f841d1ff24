"""The interface of a claim: its test, the fields that it records, and its replay."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from ...constraints import Constraint
from ...core import reasons
from ...core.arrays import Array, largest
from ...models.base import Model
from ...oracles import Oracle
from ...oracles.directions import Directions
from ..batch import Batch


class Claim(ABC):
    kind: ClassVar[str]
    missed: ClassVar[str] = reasons.REJECTED
    """The reason to give for a proposal that does not show it."""
    marks_outliers: ClassVar[bool] = True
    scores_by_model: ClassVar[bool] = True
    """Whether `scores` are just the models' own."""
    counts_real_rows: ClassVar[bool] = False
    """Whether a real row can show it, so that a table's are worth counting."""

    def __init__(
        self, models: Sequence[Model], oracle: Oracle, constraint: Constraint | None = None
    ) -> None:
        self.models, self.oracle = models, oracle

    @classmethod
    def suited(cls, models: int, oracle: Oracle | type[Oracle]) -> type["Claim"]:
        """What stands for this claim with so many models."""
        return cls

    @staticmethod
    def min_models(oracle: Oracle | type[Oracle]) -> int:
        return 1

    @staticmethod
    @abstractmethod
    def headline(found: int) -> str:
        """The start of a sentence, which goes on with "from 20 seeds"."""

    def plain_scores(self, inputs: Array, *, alone: bool = False) -> Array:
        return np.stack([model.scores(inputs, alone=alone) for model in self.models])

    def scores(self, inputs: Array, *, alone: bool = False, real: bool = False) -> Array:
        """What `holds` decides on. `real` says that the inputs are seeds."""
        return self.plain_scores(inputs, alone=alone)

    def twins(self, inputs: Array, *, real: bool = False) -> Array | None:
        """A second input that each needs, to show it."""
        return None

    def is_twin(self, found: Array, twin: Array) -> bool:
        """For a replay: whether this second input shows it."""
        return False

    @abstractmethod
    def holds(self, batch: Batch[Any], inputs: Array, scores: Array, *, safely: bool) -> Array:
        """Whether each input shows it; `safely`, with a margin for another processor."""

    def shown_by_seeds(self, batch: Batch[Any]) -> Array:
        """The seeds that need no search, since they show it as they are."""
        return self.holds(batch, batch.seeds, batch.seed_scores, safely=True)

    def seed_fields(self, batch: Batch[Any]) -> dict[str, Array]:
        """`fields`, for such seeds."""
        return self.fields(batch, batch.seed_scores)

    def miss_fields(self, batch: Batch[Any], row: int | np.intp) -> dict[str, Any]:
        """More fields for the line of a seed without a finding."""
        return {}

    def fields(self, batch: Batch[Any], scores: Array) -> dict[str, Array]:
        """What the findings' lines record, each field with a row per finding."""
        fields = {
            "outputs": self.oracle.answers(scores).swapaxes(0, 1),
            "seed_outputs": self.oracle.answers(batch.seed_scores).swapaxes(0, 1),
            "dissenter": np.full(len(batch), None),
        }
        if (confidences := self.oracle.confidences(scores)) is not None:
            fields["confidences"] = confidences.T.astype(np.float64).round(5)
        return fields

    def recorded_goal(self, lines: Sequence[Mapping[str, Any]]) -> Any:
        """For a replay: `Batch.goal`, from the fields that `fields` recorded."""
        return None

    def failures(self, scores: Array) -> Array:
        """[models, inputs]: where a model raised, or gave nothing that the oracle can use."""
        return np.asarray(largest(~np.isfinite(scores))) & self.oracle.needs_finite_scores

    def failed(self, scores: Array) -> Array:
        """The inputs about which failures leave nothing to say."""
        return np.asarray(self.failures(scores).any(axis=0))

    def failed_alone(self, scores: Array) -> Array:
        """Where a model fails on an input that another handles, if that counts as a difference."""
        return self.failures(scores).any(axis=0) & ~self.failed(scores)

    def single_answers(self, scores: Array) -> Array | None:
        """[models, inputs] if each answer is one number, with "nan" where a model failed."""
        if not self.oracle.takes_labels or (answers := self.oracle.answers(scores)).ndim != 2:
            return None
        failures = self.failures(scores)
        return np.where(failures, "nan", answers.astype(object)) if failures.any() else answers

    def compared(self, scores: Array, seed_scores: Array) -> Array:
        """The scores that the oracle holds against each other."""
        return scores

    def directions(self, scores: Array, seed_scores: Array) -> Directions:
        return self.oracle.directions(scores)

    def margin(self, scores: Array, seed_scores: Array) -> Array:
        """The oracle's margin, and minus infinity where a model failed."""
        scores = self.compared(scores, seed_scores)
        with np.errstate(all="ignore"):
            margin = np.asarray(self.oracle.margin(scores), np.float64)
        return np.where(self.failures(scores).any(axis=0), -np.inf, margin)
