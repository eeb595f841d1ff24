"""The interface of a model under test."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from ..core.arrays import Array
from ..core.devices import Device
from ..core.errors import InputError
from ..core.shapes import Shape
from ..spaces import Space
from .adapters.engines.base import Engine
from .adapters.inspection import Inspector
from .batching import in_batches
from .examination import sample_outputs
from .feeding import Feed, plain_feed
from .guessing import OutputSample, read_heads
from .objective import Objective, Slope
from .outputs import Head, Output, output_text
from .piecewise import PREACTIVATION, Piecewise
from .preprocessing import Preprocessing, check_preprocess


class Model(ABC):
    """A model under test: raw inputs in; scores, neurons and gradients out.

    Make one with `load_model`. What only real inputs can tell, such as the kind of an output that
    the model does not declare, it learns from the first that it gets.
    """

    network: Any = None
    """The Keras model, if it is one."""
    estimator: Any = None
    """The scikit-learn estimator, if it is one."""
    input_shape: Shape | None = None
    input_names: Sequence[str] = ()
    input_shapes: Mapping[str, Shape | None] = MappingProxyType({})
    integer_inputs: Sequence[str] = ()
    """Of several inputs, those that it takes as integers, under their names in the seeds."""
    device = Device()
    batch_independent = False
    """Whether an input's scores are the same, to float32 precision, in any batch."""
    differentiable = False
    """Whether `gradient` works."""
    rescales = False
    """Whether the model is known to scale 8-bit pixels by itself."""
    opaque = False
    """Whether two models with the same `fingerprint` may still differ."""
    takes_missing = takes_tables = False
    columns: Sequence[str] = ()
    categories: Mapping[str, Sequence[Any]] = MappingProxyType({})
    """These four are as `Adapter` describes them."""
    _input_type: Any = np.float32
    _memory_errors: tuple[type[BaseException], ...] = (MemoryError,)

    def __init__(
        self,
        name: str,
        preprocess: Any = None,
        output: str | Mapping[str, str] | None = None,
        class_names: Sequence[str] = (),
    ) -> None:
        check_preprocess(preprocess)
        self.name = name
        self.preprocess = preprocess
        self.output = output_text(output)
        self.output_inferred = output is None
        self.class_names = class_names
        self.path: str | None = None
        self.skipped_layers: dict[str, str] = {}
        self.batch_size = self.device.most_rows
        self.width = 0
        self.calls = 0
        """How many inputs the model has been run on."""
        self.last_error = ""
        self.heads: list[Head] = []
        """Its outputs that are compared, in the order of their scores."""
        self.notes: list[str] = []
        self._kept_heads: list[Head] = []
        self._shape: tuple[int, ...] | None = None

    @property
    def neurons(self) -> Any:
        return self

    @property
    def gradients(self) -> Any:
        return _Gradients(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the weights, or of the file."""

    def format_1_hash(self) -> str | None:
        """What the first release recorded for this model, or None if that cannot be made again."""
        return self.fingerprint()

    def keep_guesses(self, output: str | None, preprocessing: Mapping[str, Any] | None) -> None:
        """Where nothing else is said of the model, take what a run recorded and guess no more."""
        if self.output_inferred and output:
            self.output, self.output_inferred, self._shape = output_text(output), False, None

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
        """A name, "given" for a `Preprocessing`, or "custom" for what a run cannot record."""
        if isinstance(self.preprocess, Preprocessing) and not self.preprocess.exact:
            return "given"
        return (self.preprocess or "none") if isinstance(self.preprocess, str | None) else "custom"

    @property
    def preprocessing(self) -> Preprocessing | None:
        """Its preprocessing as data, if it is known."""
        return None

    @property
    def seed_shape(self) -> Shape | None:
        """The shape at which to read images for it."""
        return self.input_shape

    @property
    def smooth(self) -> bool:
        """Whether a change of much less than a level reaches its float32 outputs."""
        return False

    @property
    def takes_channels_first(self) -> bool:
        return False

    def needs_text(self, numbers: Array) -> bool:
        """Whether these rows of a table's numeric columns are not enough for it."""
        return False

    def fit_to(self, space: Space, size: tuple[int, ...] | None = None) -> None:  # noqa: B027
        """Learn what the seeds are, beyond their shape. `prepare_models` describes `size`."""

    def prepare(self, sample: Array) -> None:
        """Check the model on a few raw inputs, and learn what its outputs mean."""
        if sample.shape[1:] != self._shape:
            rows, evidence = self._evidence(sample)
            given = None if self.output_inferred else self.output
            heads = read_heads(self.name, evidence, given, rows, self.takes_channels_first)
            kept, self._kept_heads, self._shape = self._kept_heads, [], sample.shape[1:]
            self.keep_heads(kept or heads, named=len(evidence) > 1)

    def keep_heads(self, heads: Sequence[Head], *, named: bool = False) -> None:
        """Compare these outputs from now on, in this order."""
        named = named or len(heads) > 1 or "=" in str(self.output)
        self.heads, self.width = list(heads), sum(head.width for head in heads)
        self.output = output_text({h.name: h.kind for h in heads}) if named else heads[0].kind

    def overrule_output(self, output: str, sample: Array) -> None:
        self.output, self.output_inferred, self._shape = output, False, None
        self.prepare(sample)

    def _evidence(self, sample: Array) -> tuple[Array, dict[str, OutputSample]]:
        """The inputs of the sample that it takes, and what it gives for them."""
        self._feed(sample.shape[1:]).check(self.name, sample)
        rows, outputs = sample_outputs(
            self.name, lambda rows: {"": self._forward(rows)[0]}, sample.astype(np.float32)
        )
        return rows, {"": OutputSample(outputs[""], *self._hints())}

    def _outputs(self, inputs: Array) -> dict[str, Output]:
        return {"": Output(*self._forward(inputs))}

    def _scores(self, ops: Any, outputs: Mapping[str, Output]) -> Any:
        scores = [head.scores(ops, outputs[head.name]) for head in self.heads]
        return ops.concatenate(scores, axis=1) if len(scores) > 1 else scores[0]

    def scores(self, inputs: Array, *, alone: bool = False) -> Array:
        """Logits or values, [inputs, outputs]; NaN for an input on which the model raises.

        With `alone`, the result is the one that each input would get by itself.
        """

        def scores(batch: Array) -> list[Array]:
            return [self._scores(np, self._outputs(batch)).reshape(len(batch), self.width)]

        self.prepare(inputs[:8])
        size = 1 if alone and not self.batch_independent else None
        return in_batches(self, scores, [inputs], [(self.width,)], size)[0]

    def values(self, inputs: Array) -> Array:
        """Like `scores` with `alone`, but the outputs as the model gives them."""

        def values(batch: Array) -> list[Array]:
            outputs = self._outputs(batch)
            return [np.concatenate([own.scores(np, outputs[own.name]) for own in heads], axis=1)]

        self.prepare(inputs[:8])
        heads = [replace(own, kind="regression", probabilities=False) for own in self.heads]
        shapes = [(sum(own.width for own in heads),)]
        return in_batches(self, values, [inputs], shapes, None if self.batch_independent else 1)[0]

    def inspector(self) -> Inspector | None:
        """A way to its inner tensors, if there is one."""
        return None

    def piecewise(self) -> Piecewise:
        """Its neurons before their activations, as far as it is piecewise linear."""
        raise InputError(f"Model {self.name} shows no layers. Give the Keras or PyTorch model.")

    def layers_left_out(self, granularity: str) -> dict[str, str]:
        """Why each layer that is not measured is not."""
        return self.piecewise().skipped if granularity == PREACTIVATION else self.skipped_layers

    def with_preprocessing(self, preprocess: Any) -> Self:
        twin = copy.copy(self)
        twin.preprocess, twin._kept_heads, twin._shape = preprocess, self.heads, None
        return twin

    def measure(
        self, inputs: Array, granularity: str = "channel", scaled: bool = False
    ) -> tuple[Array, Array]:
        """Scores, and neuron values [inputs, neurons] in the order of `layers`."""
        return self.scores(inputs), np.empty((len(inputs), 0), np.float32)

    def gradient(self, inputs: Array, objective: Objective) -> Slope:
        """Scores, and the objective's gradient with respect to the raw inputs."""
        raise self._no_gradient()

    def steer(self, inputs: Array, objective: Objective) -> tuple[Slope, bool]:
        """Like `gradient`, but perhaps rougher and faster. Also says whether the scores are those
        that each input would get by itself.
        """
        return self.gradient(inputs, objective), self.batch_independent

    def require_gradients(self) -> None:
        if not self.differentiable:
            raise self._no_gradient()

    def _no_gradient(self) -> InputError:
        return InputError(
            f"Model {self.name} gives no gradients. Use --method guided, which needs none."
        )

    def arrange(self, inputs: Array) -> Array:
        """Raw inputs as the wrapped model itself takes them."""
        feed = self._feed(inputs.shape[1:])
        return feed.engine_step(Engine(), feed.host_step(inputs))

    def _feed(self, shape: tuple[int, ...]) -> Feed:
        return plain_feed(shape, self.input_shape, self.preprocess)


class _Gradients:
    def __init__(self, model: Model) -> None:
        self._model, self.smooth = model, model.smooth
        self.of, self.steer, self.require = model.gradient, model.steer, model.require_gradients

    def __bool__(self) -> bool:
        return self._model.differentiable
