"""The interface of a model under test."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..core.arrays import Array

if TYPE_CHECKING:
    from .batching import Batching
    from .gradients import Gradients
    from .inspection import Inspection
    from .loading import Loaded
    from .neurons import Neurons
    from .spec import ModelSpec
    from .training import Training


class Model(ABC):
    """A model under test: raw inputs in, scores out. Make one with `load_model`.

    A subclass needs only a `name`, `scores` and `fingerprint`, and is then run like a function.

    Attributes:
        spec: How it is fed and what its outputs mean.
        width: The number of scores per input.
        gradients, neurons, inspection, training: Optional abilities. One that the model lacks
            is false.
        batching: Its device and batch size, and a count of the inputs that it has run.
        network, estimator: The Keras or scikit-learn object, if it is one.
        loaded: What it was built from.
    """

    spec: "ModelSpec"
    width: int
    gradients: "Gradients"
    neurons: "Neurons"
    inspection: "Inspection"
    training: "Training"
    batching: "Batching"
    loaded: "Loaded"
    class_names: Sequence[str] = ()
    network: Any = None
    estimator: Any = None

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"Model({self.name!r})"

    @abstractmethod
    def scores(self, inputs: Array, *, alone: bool = False) -> Array:
        """Logits or values, [inputs, outputs]; NaN for an input on which the model raises.

        With `alone`, the result is the one that each input would get by itself.
        """

    def values(self, inputs: Array) -> Array:
        """Like `scores` with `alone`, but the outputs as the model gives them."""
        return self.scores(inputs)

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the weights, or of the file."""
