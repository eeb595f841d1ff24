"""What a gradient is taken of, and what comes back."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array


@dataclass(frozen=True)
class Objective:
    """A weighted sum of one model's outputs and neurons, per input.

    Attributes:
        weights: [inputs, outputs], applied to the scores after `link`.
        link: "identity", "softmax" or "sigmoid".
        neurons: [inputs, k] indices into the model's neurons at `granularity`.
        goals: [inputs, k]. Each neuron counts up if it is below its goal, else down.
    """

    weights: Array
    link: str = "identity"
    neurons: Array | None = None
    neuron_weights: Array | None = None
    goals: Array | None = None
    granularity: str = "channel"

    def of_rows(self, rows: Array | slice) -> "Objective":
        arrays = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)  # type: ignore[arg-type]

    def arrays(self) -> list[Array]:
        """What a graph takes beside the inputs."""
        arrays = [np.asarray(self.weights, np.float32)]
        if self.neurons is not None:
            arrays.append(self.neurons.astype(np.int32))
            arrays += [np.asarray(term, np.float32) for term in (self.neuron_weights, self.goals)]
        return arrays


class Slope(NamedTuple):
    """What one forward and backward pass yields."""

    scores: Array
    gradient: Array
    neuron_values: Array
