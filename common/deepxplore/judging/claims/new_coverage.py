"""The claim of a concolic test: it takes a neuron to a side where no earlier test had it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core import reasons
from ...core.arrays import Array
from ...core.text import plural
from ...core.tolerances import FLOAT_ERROR
from ...models.piecewise import PREACTIVATION
from ..batch import Batch, Rows
from .base import Claim
from .change import Change


@dataclass
class Sides(Rows):
    """For each test: a neuron must lie above its bound if its sign is 1, and below it if -1.

    For sign-sign coverage, a condition must have its sign too.
    """

    neuron: Array
    sign: Array
    bound: Array
    condition: Array | None = None
    condition_sign: Array | None = None

    def reached(self, values: Array, margin: float) -> Array:
        """[inputs, tests], given each input's neurons."""
        reached = self.sign * (values[:, self.neuron] - self.bound) > margin * (
            1 + np.abs(self.bound)
        )
        if self.condition is not None:
            reached &= self.condition_sign * values[:, self.condition] > margin
        return reached


class NewCoverage(Claim):
    kind = "new_coverage"
    missed = reasons.NOT_COVERED
    marks_outliers = False

    @staticmethod
    def headline(found: int) -> str:
        return f"{plural(found, 'test')} added coverage,"

    def holds(self, batch: Batch[Any], inputs: Array, scores: Array, *, safely: bool) -> Array:
        if batch.goal is None or not len(batch):
            return np.zeros(len(batch), bool)
        values = self.models[0].neurons.measure(inputs, PREACTIVATION)[1]
        return batch.goal.reached(values, safely * FLOAT_ERROR).diagonal().copy()

    def fields(self, batch: Batch[Any], scores: Array) -> dict[str, Array]:
        margin = Change(self.models, self.oracle).margin(scores, batch.seed_scores)
        view = self.models[0].neurons.piecewise()
        return {
            **super().fields(batch, scores),
            **{name: side for name, side in vars(batch.goal).items() if side is not None},
            "layer": np.array([view.locate(neuron)[0].name for neuron in batch.goal.neuron]),
            "changes_answer": margin > self.oracle.safety,
            "gap": self.oracle.gap(np.concatenate([batch.seed_scores, scores])),
        }

    def recorded_goal(self, lines: Sequence[Mapping[str, Any]]) -> Sides:
        names = (name for name in Sides.__annotations__ if name in lines[0])
        return Sides(**{name: np.array([line[name] for line in lines]) for name in names})
