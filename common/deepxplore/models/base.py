"""The interface of a model under test, and the batching that all kinds share."""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.devices import Device
from ..core.errors import InputError, brief
from .outputs import OUTPUTS, infer_output, to_scores
from .preprocessing import PREPROCESSING, Preprocess, check_preprocess, layout

Shape = tuple[int | None, ...]


def only(items: Sequence[Any], what: str, name: str) -> Any:
    if len(items) != 1:
        raise InputError(
            f"Model {name} has {len(items)} {what}s, but one is needed. Wrap or export it with "
            f"the one {what} to test."
        )
    return items[0]


def file_hash(*paths: Path) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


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

    def arrays(self) -> list[Array]:
        """What a graph takes beside the inputs."""
        arrays = [np.asarray(self.weights, np.float32)]
        if self.neurons is not None:
            arrays.append(self.neurons.astype(np.int32))
            arrays += [np.asarray(own, np.float32) for own in (self.neuron_weights, self.goals)]
        return arrays


class Slope(NamedTuple):
    """What one forward and backward pass yields."""

    scores: Array
    gradient: Array
    neuron_values: Array


class Model(ABC):
    """A model under test. It takes raw inputs and owns its preprocessing.

    Make one with `load_model`.
    """

    input_shape: Shape | None = None
    device = Device()
    batch_independent = False
    """Whether an input's scores are the same, to float32 precision, in any batch."""
    differentiable = False
    """Whether `gradient` works. Known after `prepare`."""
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

    def place(self, device: str | Device) -> None:  # noqa: B027
        """Run on this device from now on. Only Keras models can choose."""

    def recipe(self) -> Callable[[], "Model"]:
        """A function that can be pickled, and makes this model on a machine without our files."""
        return partial(copy.copy, self)

    def _options(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("name", "preprocess", "output", "class_names")}

    def _hints(self) -> tuple[str | None, str]:
        """The last activation ("none" if there surely is none) and the training loss."""
        return None, ""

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
        shape = sample.shape[1:]
        if shape == self._shape:
            return
        if layout(shape, self.input_shape) is None:
            raise InputError(
                f"Model {self.name} takes inputs of shape {self.input_shape}, but the seeds have "
                f"shape {shape}. Give seeds of the model's shape, or check the model file."
            )
        if self.preprocess in ("caffe", "torch") and shape[-1] != 3:
            raise InputError(
                f"Preprocessing {self.preprocess!r} of model {self.name} needs three colour "
                f"channels, but the seeds have shape {shape}. Use unit, tf or none."
            )
        outputs = self._sample_outputs(sample)
        if sum(side > 1 for side in outputs.shape[1:]) > 1 and self.output_inferred:
            raise InputError(
                f"Model {self.name} gives an output of shape {outputs.shape[1:]} per input, not "
                "one row. To compare it value by value, pass --output regression and --tolerance."
            )
        outputs = outputs.reshape(len(outputs), -1)
        if self.output_inferred:
            self.output = infer_output(outputs, *self._hints())
        self.width = to_scores(np, str(self.output), outputs).shape[1]
        self._shape = shape

    def overrule_output(self, output: str, sample: Array) -> None:
        self.output, self.output_inferred, self._shape = output, False, None
        self.prepare(sample)

    def _sample_outputs(self, sample: Array) -> Array:
        """Outputs for the sample, or for its first input on which the model does not raise."""
        failure: Exception | None = None
        for rows in (sample, *sample[:, None]):
            try:
                outputs = self._forward(rows.astype(np.float32))[0]
            except InputError:
                raise
            except Exception as error:
                failure = error
                continue
            if outputs.ndim == 0 or len(outputs) != len(rows):
                raise InputError(
                    f"Model {self.name} gave an output of shape {outputs.shape} for {len(rows)} "
                    "inputs. It must take a batch, and return a row per input."
                )
            return outputs
        assert failure is not None
        raise InputError(
            f"Model {self.name} fails on seeds of shape {sample.shape[1:]} ({brief(failure)}). "
            "Check that they are the inputs it was built for."
        ) from failure

    def scores(self, inputs: Array, *, alone: bool = False) -> Array:
        """Logits or values, [inputs, outputs]; NaN for an input on which the model raises.

        With `alone`, the result is the one that each input would get by itself.
        """
        self.prepare(inputs[:8])
        size = 1 if alone and not self.batch_independent else None
        return self._batched(self._scores, [inputs], [(self.width,)], size)[0]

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

    def _scores(self, inputs: Array) -> list[Array]:
        outputs, logits = self._forward(inputs)
        rows = (len(inputs), -1)
        logits = None if logits is None else logits.reshape(rows)
        return [to_scores(np, str(self.output), outputs.reshape(rows), logits)]

    def arrange(self, inputs: Array) -> Array:
        """Raw inputs as the wrapped model itself takes them."""
        return np.asarray(self._arrange(np, inputs.astype(np.float32, copy=False)))

    def _arrange(self, ops: Any, inputs: Any) -> Any:
        """Preprocess raw inputs and lay them out as the model wants them."""
        preprocess = self.preprocess or "none"
        arrange = layout(tuple(inputs.shape[1:]), self.input_shape)
        assert arrange is not None
        function = PREPROCESSING[preprocess] if isinstance(preprocess, str) else preprocess
        return arrange(ops, function(inputs))

    def _batched(
        self,
        function: Callable[..., Sequence[Array]],
        arguments: Sequence[Array],
        shapes: Sequence[tuple[int, ...]],
        size: int | None = None,
    ) -> list[Array]:
        """Apply `function` in chunks. A chunk that fails is halved, so only bad inputs are lost."""
        arguments = [arguments[0].astype(np.float32, copy=False), *arguments[1:]]
        count = len(arguments[0])
        self.calls += count
        results = [np.empty((count, *shape), np.float32) for shape in shapes]
        start = 0
        while start < count:
            stop = min(count, start + (size or self.batch_size))
            self._run_chunk(function, arguments, results, start, stop)
            start = stop
        return results

    def _run_chunk(
        self,
        function: Callable[..., Sequence[Array]],
        arguments: Sequence[Array],
        results: list[Array],
        start: int,
        stop: int,
    ) -> None:
        try:
            values = function(*(argument[start:stop] for argument in arguments))
            for result, value in zip(results, values, strict=True):
                result[start:stop] = value
            return
        except InputError:
            raise
        except self._memory_errors as error:
            if stop - start == 1:
                raise InputError(
                    f"Model {self.name} runs out of memory on a single input. Free some memory, "
                    "or use a smaller model."
                ) from error
            self.batch_size = min(self.batch_size, (stop - start) // 2)
        except Exception as error:
            if stop - start == 1:
                self.last_error = brief(error)
                for result in results:
                    result[start] = np.nan
                return
        middle = (start + stop) // 2
        self._run_chunk(function, arguments, results, start, middle)
        self._run_chunk(function, arguments, results, middle, stop)
