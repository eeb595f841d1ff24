"""Chains of inputs, each near the one before it."""

from dataclasses import dataclass

from ..core.arrays import Array
from .base import Constraint


@dataclass(eq=False)
class Chain(Constraint):
    """A chain may end anywhere in the range, so that is all that the gate can check.

    Attributes:
        link: The epsilon of each step, to which the method keeps.
    """

    link: float | None
    name = "chain"

    def project(self, seeds: Array, inputs: Array) -> Array:
        return inputs
