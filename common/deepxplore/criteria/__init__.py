"""Coverage criteria."""

from .base import Coverage, Criterion
from .neuron import NeuronCoverage

__all__ = ["Coverage", "Criterion", "NeuronCoverage"]
