"""Neuron coverage (Pei et al., SOSP 2017)."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from .base import Criterion


@dataclass(eq=False)
class NeuronCoverage(Criterion):
    """A neuron is covered once some input drives it strictly above the threshold.

    Attributes:
        scaled: Map each layer's output to [0, 1] per input first, as the authors' code does.
            Values before an activation are never scaled.
    """

    threshold: float = 0.0
    scaled: bool = True
    name = "nc"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.scaled &= self.granularity != "preactivation"
        if not math.isfinite(self.threshold) or (self.scaled and not 0 <= self.threshold < 1):
            raise InputError(
                f"The threshold must be at least 0 and below 1, not {self.threshold!r}: it is "
                "compared with activations scaled to that range. Try 0 or 0.25."
            )

    @property
    def wants_scaled(self) -> bool:
        return self.scaled

    @property
    def rule(self) -> str:
        scaling = "with each layer scaled to [0, 1] per input" if self.scaled else "unscaled"
        return f"neurons that some input drives above {self.threshold:g}, {scaling}"

    def hits(self, values: Array) -> Array:
        return np.fmax.reduce(values, axis=0) > self.threshold

    def goals(self) -> Array:
        return np.array(np.inf)
