"""MaXplore's claim: a neuron of the first model goes past its bound."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.arrays import Array, any_in_row
from ...core.text import plural
from ...core.tolerances import FLOAT_ERROR
from ..batch import Batch, Rows
from .base import Claim


@dataclass
class Bounds(Rows):
    """For each seed: a layer, some of its neurons (counted by position), and a bound for each."""

    layer: Array
    neurons: Array
    bounds: Array


class NewRange(Claim):
    kind = "new_range"

    @staticmethod
    def headline(found: int) -> str:
        return f"{plural(found, 'input')} reached a new activation range,"

    def holds(self, batch: Batch[Any], inputs: Array, scores: Array, *, safely: bool) -> Array:
        goal: Bounds | None = batch.goal
        if goal is None or not len(batch):
            return np.zeros(len(batch), bool)  # A seed's own values are part of its bounds.
        values = self.models[0].neurons.measure(inputs, "position")[1]
        bounds = goal.bounds + safely * FLOAT_ERROR * (1 + np.abs(goal.bounds))
        return any_in_row(np.take_along_axis(values, goal.neurons, axis=1) > bounds)

    def fields(self, batch: Batch[Any], scores: Array) -> dict[str, Array]:
        return super().fields(batch, scores) | vars(batch.goal)

    def recorded_goal(self, lines: Sequence[Mapping[str, Any]]) -> Bounds:
        names = ("layer", "neurons", "bounds")
        return Bounds(*(np.array([line[name] for line in lines]) for name in names))
