"""The interface of a model under test."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.devices import Device
from ..core.errors import InputError
from ..core.shapes import Shape, layout
from .adapters.engines.base import Engine
from .batching import in_batches
from .examination import sample_outputs
from .objective import Objective, Slope
from .outputs import OUTPUTS, read_outputs, to_scores
from .preprocessing import PREPROCESSING, Preprocess, check_preprocess, preprocessed


class Model(ABC):
    """A model under test: raw inputs in; scores, neurons and gradients out.

    Make one with `load_model`. What only real inputs can tell, such as the kind of an output that
    the model does not declare, it learns from the first that it gets.
    """

    network: Any = None
    """The Keras model, if it is one."""
    input_shape: Shape | None = None
    device = Device()
    batch_independent = False
    """Whether an input's scores are the same, to float32 precision, in any batch."""
    differentiable = False
    """Whether `gradient` works."""
    rescales = False
    """Whether the model is known to scale 8-bit pixels by itself."""
    _memory_errors: tuple[type[BaseException], ...] = (MemoryError,)

    def __init__(
        self,
        name: str,
        preprocess: str | Preprocess | None = None,
        output: str | None = None,
        class_names: Sequence[str] = (),
    ) -> None:
        check_preprocess(preprocess)
        if output is not None and output not in OUTPUTS:
            raise InputError(f"Unknown output {output!r}. Choose from {', '.join(OUTPUTS)}.")
        self.name = name
        self.preprocess = preprocess
        self.output = output
        self.output_inferred = output is None
        self.class_names = class_names
        self.path: str | None = None
        self.skipped_layers: dict[str, str] = {}
        self.batch_size = self.device.most_rows
        self.width = 0
        self.calls = 0
        """How many inputs the model has been run on."""
        self.last_error = ""
        self._shape: tuple[int, ...] | None = None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the weights, or of the file."""

    @abstractmethod
    def _forward(self, inputs: Array) -> tuple[Array, Array | None]:
        """The outputs for raw inputs, and what went into the last activation if that is known."""

    def _hints(self) -> tuple[str | None, str]:
        """The last activation ("none" if there surely is none) and the training loss."""
        return None, ""

    def place(self, device: str | Device) -> None:  # noqa: B027
        """Run on this device from now on, if the model can choose."""

    def recipe(self) -> Callable[[], "Model"]:
        """A function that can be pickled, and makes this model on a machine without our files."""
        return partial(copy.copy, self)

    def layers(self, granularity: str = "channel") -> dict[str, int]:
        """The number of neurons in each measured layer, in order."""
        return {}

    def convolutions(self) -> dict[str, tuple[int, ...]]:
        """The output shape of each measured convolution, channels last."""
        return {}

    @property
    def preprocess_name(self) -> str:
        return "custom" if callable(self.preprocess) else self.preprocess or "none"

    def prepare(self, sample: Array) -> None:
        """Check the model on a few raw inputs, and learn what its outputs mean."""
        if (shape := sample.shape[1:]) == self._shape:
            return
        if layout(shape, self.input_shape) is None:
            raise InputError(
                f"Model {self.name} takes inputs of shape {self.input_shape}, but the seeds have "
                f"shape {shape}. Give seeds of the model's shape, or check the model file."
            )
        named = PREPROCESSING.get(self.preprocess_name)
        if named and named.needs_colour and shape[-1] != 3:
            raise InputError(
                f"Preprocessing {self.preprocess!r} of model {self.name} needs three colour "
                f"channels, but the seeds have shape {shape}. Use unit, tf or none."
            )
        outputs = self._sample_outputs(sample.astype(np.float32))
        given = None if self.output_inferred else self.output
        self.output, self.width = read_outputs(self.name, outputs, given, *self._hints())
        self._shape = shape

    def _sample_outputs(self, sample: Array) -> Array:
        return sample_outputs(self.name, lambda rows: self._forward(rows)[0], sample)

    def overrule_output(self, output: str, sample: Array) -> None:
        self.output, self.output_inferred, self._shape = output, False, None
        self.prepare(sample)

    def scores(self, inputs: Array, *, alone: bool = False) -> Array:
        """Logits or values, [inputs, outputs]; NaN for an input on which the model raises.

        With `alone`, the result is the one that each input would get by itself.
        """

        def scores(batch: Array) -> list[Array]:
            both = (
                own if own is None else own.reshape(len(batch), -1) for own in self._forward(batch)
            )
            return [to_scores(np, str(self.output), *both)]

        self.prepare(inputs[:8])
        size = 1 if alone and not self.batch_independent else None
        return in_batches(self, scores, [inputs], [(self.width,)], size)[0]

    def measure(
        self, inputs: Array, granularity: str = "channel", scaled: bool = False
    ) -> tuple[Array, Array]:
        """Scores, and neuron values [inputs, neurons] in the order of `layers`."""
        return self.scores(inputs), np.empty((len(inputs), 0), np.float32)

    def gradient(self, inputs: Array, objective: Objective) -> Slope:
        """Scores, and the objective's gradient with respect to the raw inputs."""
        raise self._no_gradient()

    def require_gradients(self) -> None:
        if not self.differentiable:
            raise self._no_gradient()

    def _no_gradient(self) -> InputError:
        return InputError(
            f"Model {self.name} gives no gradients. Use --method guided, which needs none."
        )

    def arrange(self, inputs: Array) -> Array:
        """Raw inputs as the wrapped model itself takes them."""
        return np.asarray(self._arrange(Engine(), inputs.astype(np.float32, copy=False)))

    def _arrange(self, engine: Engine, batch: Any) -> Any:
        arrange = layout(tuple(batch.shape[1:]), self.input_shape)
        assert arrange is not None
        return arrange(engine.ops, preprocessed(self.preprocess, engine, batch))
