"""What built-in conditions and users' own transforms share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...core.arrays import Array
from ..base import Constraint
from ..parameters import Parameter, Transforms


@dataclass(eq=False)
class Transforming(Constraint):
    """Two files cannot tell whether one is a transform of the other, so `project` takes any input.
    The gate instead applies the recorded amounts again.
    """

    lists_all: ClassVar[bool] = False

    @abstractmethod
    def parameters(self) -> Sequence[Parameter]: ...

    @abstractmethod
    def transformed(self, seed: Array, amounts: dict[str, float]) -> Array:
        """One input, before it is clipped and rounded."""

    def project(self, seeds: Array, inputs: Array) -> Array:
        return inputs

    def transforms(self) -> Transforms:
        return Transforms(self.parameters(), self._apply, self.lists_all)

    def _apply(self, seeds: Array, amounts: Array) -> Array:
        transforms, inputs = self.transforms(), np.empty_like(seeds)
        for row, own in enumerate(amounts):
            inputs[row] = self.transformed(seeds[row].copy(), transforms.named(own))
        return self.finish(seeds, inputs)
