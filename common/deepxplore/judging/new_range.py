"""The gate for inputs that reach a new activation range, rather than a disagreement."""

from typing import Any

import numpy as np

from ..core.arrays import Array, any_in_row
from .batch import Batch
from .gate import Gate


class RangeGate(Gate):
    """A finding drives one of its target neurons of the first model past that neuron's bound.

    The batch's state holds `neurons` (counted by position), their `bounds` and their `layer`.
    """

    kind = "new_range"
    safety = 1e-4

    def holds(self, batch: Batch, inputs: Array, scores: Array, *, safely: bool = True) -> Array:
        if "neurons" not in batch.state or not len(batch):
            return np.zeros(len(batch), bool)  # A seed's own values are part of its bounds.
        values = self.models[0].measure(inputs, "position")[1]
        bounds = batch.state["bounds"]
        bounds = bounds + safely * self.safety * (1 + np.abs(bounds))
        return any_in_row(np.take_along_axis(values, batch.state["neurons"], axis=1) > bounds)

    def _columns(self, batch: Batch, scores: Array) -> dict[str, Any]:
        columns = super()._columns(batch, scores)
        for name in ("margin", "gap", "near_tie"):
            del columns[name]
        own = {name: batch.state[name] for name in ("layer", "neurons", "bounds")}
        return {**columns, "dissenter": np.full(len(batch), None), **own}
