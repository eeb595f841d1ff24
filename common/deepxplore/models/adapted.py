"""The model that `load_model` makes: an adapter with its preprocessing and batching.

Scores, neurons and objectives are written here once, and run in the adapter's engine.
"""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.devices import Device
from ..core.errors import InputError
from ..core.shapes import image_shape
from ..core.text import loose, some_of
from ..spaces import Space
from .adapters.base import Adapter
from .adapters.inspection import Inspector
from .base import Model
from .batching import in_batches
from .feeding import possible_feeds
from .guessing import OutputSample
from .neurons import neuron_count, neuron_values
from .objective import Objective, Slope
from .outputs import Output
from .piecewise import PREACTIVATION, Piecewise
from .precision import Precision
from .preprocessing import Preprocessing
from .runner import Runner, first_that_runs

# A layer's output, its gradient and a copy in the library's own layout, in float32.
_BYTES_PER_ACTIVATION = 12
_LEAST_VALUES_FOR_BFLOAT16 = 400_000


class AdaptedModel(Model):
    _input_type = None

    def __init__(
        self,
        adapter: Adapter,
        name: str,
        preprocess: Any = None,
        output: Any = None,
        class_names: Sequence[str] = (),
    ) -> None:
        self._adopt(adapter)
        super().__init__(
            name, preprocess, output or adapter.output, class_names or adapter.class_names
        )
        self._space: Space | None = None
        self._size: tuple[int, ...] | None = None
        self._runner: Runner | None = None
        self._precision = Precision(name)
        self._piecewise: tuple[Runner, Piecewise] | None = None

    def _adopt(self, adapter: Adapter) -> None:
        self.adapter, self.network, self.device = adapter, adapter.network, adapter.engine.device
        self.function, self.saved_loss = adapter.source, adapter.loss
        self.input_shape, self.input_names = adapter.input_shape, list(adapter.inputs)
        self.input_shapes = {name: own.shape for name, own in adapter.inputs.items()}
        self.batch_independent, self.rescales = adapter.batch_independent, adapter.rescales
        self.opaque, self.takes_missing = adapter.opaque, adapter.takes_missing
        self.columns = adapter.columns or self.input_names * (len(self.input_names) > 1)
        self.categories, self.estimator = adapter.categories, adapter.estimator
        self._memory_errors = adapter.engine.memory_errors

    def fingerprint(self) -> str:
        return self.adapter.fingerprint()

    def format_1_hash(self) -> str | None:
        return self.adapter.format_1_hash()

    def keep_guesses(self, output: str | None, preprocessing: Mapping[str, Any] | None) -> None:
        super().keep_guesses(output, preprocessing)
        first, loading = (preprocessing or {}).get("channels_first"), self.adapter.loading
        if first is not None and loading.channels_first is None:
            self.adapter.loading, self._shape = replace(loading, channels_first=first), None

    def inspector(self) -> Inspector | None:
        return self.adapter.inspector()

    def place(self, device: str | Device) -> None:
        self.adapter.place(device)
        if (chosen := self.adapter.engine.device) != self.device:
            self.device, self.batch_size, self._shape = chosen, chosen.most_rows, None

    def recipe(self) -> Callable[[], Model]:
        options = (self.name, self.preprocess, self.output, self.class_names)
        settled = {"_space": self._space, "_size": self._size, "_kept_heads": self.heads}
        return partial(_rebuild, self.adapter.recipe(), options, settled)

    @property
    def preprocessing(self) -> Preprocessing | None:
        """As far as it is known, and only for a model with one input."""
        if self._runner and len(self._runner.feeds) == 1:
            return self._runner.feeds[0].preprocessing
        return self._given_preprocessing

    @property
    def _given_preprocessing(self) -> Preprocessing | None:
        given = self.preprocess or self.adapter.preprocessing
        return given if isinstance(given, Preprocessing) else None

    @property
    def preprocess_name(self) -> str:
        return (
            "own" if self.adapter.preprocessing and not self.preprocess else super().preprocess_name
        )

    @property
    def seed_shape(self) -> tuple[int | None, ...] | None:
        own = self._given_preprocessing
        if own is None or own.size is None:
            return self.input_shape
        sides = np.broadcast_to(own.resize or own.size, 2).tolist()
        return (*sides, 3 if own.needs_colour else image_shape(self.input_shape)[2])

    @property
    def smooth(self) -> bool:
        feeds = self._runner.feeds if self._runner else ()
        return self.batch_independent and not any(own.on_host or own.integers for own in feeds)

    @property
    def takes_channels_first(self) -> bool:
        return bool(self._runner and self._runner.channels_first)

    def fit_to(self, space: Space, size: tuple[int, ...] | None = None) -> None:
        def outline(own: Space | None) -> Any:
            return own and (own.kind, own.shape, own.dtype, own.names, own.spans, own.types)

        if (outline(space), size) != (outline(self._space), self._size):
            self._shape = None
        self._space, self._size = space, size

    def needs_text(self, numbers: Array) -> bool:
        return self.preprocess is None and self.adapter.needs_text(numbers)

    def layers(self, granularity: str = "channel") -> dict[str, int]:
        if granularity == PREACTIVATION:
            return self.piecewise().sizes
        return {path: neuron_count(own, granularity) for path, own in self._layer_shapes().items()}

    def piecewise(self) -> Piecewise:
        runner = self._runner
        if runner is None or len(runner.feeds) > 1:
            return super().piecewise()
        if self._piecewise is None or self._piecewise[0] is not runner:
            view = Piecewise(self.name, self.inspector(), runner.arranged, self._sample)
            self._piecewise = runner, view
        return self._piecewise[1]

    def convolutions(self) -> dict[str, tuple[int, ...]]:
        shapes = self._layer_shapes()
        return {p: shapes[p] for p in shapes if self._runner and p in self._runner.convolutions}

    def _layer_shapes(self) -> dict[str, tuple[int, ...]]:
        declared = [side or 0 for side in self.seed_shape or (0,)]
        if self._runner is None and all(declared):
            with suppress(InputError):  # Its preprocessing may need inputs of another shape.
                self._evidence(np.zeros((2, *declared), np.float32))
        return self._runner.layers if self._runner else {}

    def measure(
        self, inputs: Array, granularity: str = "channel", scaled: bool = False
    ) -> tuple[Array, Array]:
        runner = self._ready(inputs)
        if granularity == PREACTIVATION:
            view = self.piecewise()
            [sums] = in_batches(
                self, lambda own: [view.measure(own)], [inputs], [(view.starts[-1],)]
            )
            return self.scores(inputs), sums
        if not runner.layers:
            return super().measure(inputs)

        def body(*batches: Any) -> list[Any]:
            outputs, layers = runner.run(batches, with_layers=True)
            neurons = neuron_values(runner.engine, layers, granularity, scaled)
            return [self._scores(runner.engine.ops, outputs), neurons]

        def function(batch: Array) -> list[Array]:
            key = ("measure", *self.heads, granularity, scaled)
            return runner.call(key, body, runner.host_step(batch), self.batch_size)

        shapes = [(self.width,), (sum(self.layers(granularity).values()),)]
        scores, values = in_batches(self, function, [inputs], shapes)
        return scores, values

    def gradient(self, inputs: Array, objective: Objective) -> Slope:
        function = self.gradient_function(inputs, objective)
        count = 0 if objective.neurons is None else objective.neurons.shape[1]
        shapes = [(self.width,), inputs.shape[1:], (count,)]
        return Slope(*in_batches(self, function, [inputs, *objective.arrays()], shapes))

    def steer(self, inputs: Array, objective: Objective) -> tuple[Slope, bool]:
        if self._ready(inputs).values < _LEAST_VALUES_FOR_BFLOAT16:
            return super().steer(inputs, objective)
        with self._precision.chosen(self.adapter.engine, len(inputs)) as rough:
            slope = self.gradient(inputs, objective)
        if rough and not np.isfinite(slope.scores).all():  # Only float32 may blame the model.
            self._precision.give_up()
            return super().steer(inputs, objective)
        return slope, self.batch_independent and not rough

    def gradient_function(self, inputs: Array, objective: Objective) -> Callable[..., list[Array]]:
        """From one batch of inputs and `objective.arrays()` to the fields of a `Slope`."""
        runner, link, granularity = self._ready(inputs), objective.link, objective.granularity
        engine, ops, count = runner.engine, runner.engine.ops, len(runner.feeds)
        self.require_gradients()

        def total(weights: Any, neuron_term: Sequence[Any], *batches: Any) -> list[Any]:
            outputs, layers = runner.run(batches, with_layers=bool(neuron_term))
            scores = self._scores(ops, outputs)
            linked = scores if link == "identity" else getattr(ops, link)(scores)
            value = ops.sum(weights * linked)
            if not neuron_term:
                return [value, scores, scores[:, :0]]
            neurons, strengths, goals = neuron_term
            own = ops.gather(neuron_values(engine, layers, granularity, scaled=False), neurons)
            value += ops.sum(ops.where(own <= goals, strengths, -strengths) * own)
            return [value, scores, own]

        def body(*tensors: Any) -> Sequence[Any]:
            weights, *neuron_term = tensors[count:]
            return engine.gradient(partial(total, weights, neuron_term), tensors[:count])

        def function(batch: Array, *terms: Array) -> list[Array]:
            key: Hashable = ("gradient", *self.heads, link, granularity)
            arrays = [*runner.host_step(batch), *terms]
            *gradients, scores, own = runner.call(key, body, arrays, self.batch_size, gradient=True)
            return [scores, runner.pull_back(batch, gradients), own]

        return function

    def arrange(self, inputs: Array) -> Array:
        return self._ready(inputs).arranged(inputs)

    def _ready(self, inputs: Array) -> Runner:
        self.prepare(inputs[:8])
        assert self._runner is not None
        return self._runner

    def _evidence(self, sample: Array) -> tuple[Array, dict[str, OutputSample]]:
        space = self._space
        if space is None or space.shape != sample.shape[1:]:
            space = _space_of(sample)
        self.adapter.set_space(space)
        feeds = possible_feeds(self.name, self.adapter, self.preprocess, space, self._size)
        runner, rows, outputs, self.notes = first_that_runs(self.name, self.adapter, feeds, sample)
        if runner.adapter is not self.adapter:
            self._adopt(runner.adapter)
        self.notes += self.adapter.notes
        self._runner, self.skipped_layers, self._sample = runner, runner.skipped, rows[:8]
        self.integer_inputs = [feed.part for feed in runner.feeds if feed.part and feed.integers]
        self.notes += [
            f"Input {feed.name} of model {self.name} gets {feed.part}, as only that has its shape."
            for feed in runner.feeds
            if loose(str(feed.part)) != loose(str(feed.name))
        ]
        self.takes_tables = self.adapter.takes_tables
        if space.has_text and not self.takes_tables and len(runner.feeds) == 1:
            text = [
                n
                for n, own in zip(space.names, space.types, strict=True)
                if own.kind in ("category", "date")
            ]
            raise InputError(
                f"Model {self.name} takes only numbers, but would get {some_of(text, 6)}. Wrap it "
                "in a function that encodes a DataFrame as it was trained."
            )
        self.batch_size = max(self.batch_size, self.adapter.most_rows)
        self.differentiable = runner.has_gradient(rows)
        if self.differentiable or runner.layers:
            fitting = self.device.activation_bytes / (_BYTES_PER_ACTIVATION * runner.values)
            self.batch_size = min(self.batch_size, 2 ** int(math.log2(max(fitting, 2))))
        return rows, {
            name: OutputSample(values, runner.activations[name], self.saved_loss)
            for name, values in outputs.items()
        }

    def _outputs(self, inputs: Array) -> dict[str, Output]:
        assert self._runner is not None
        return self._runner.outputs(inputs, self.batch_size)

    def _forward(self, inputs: Array) -> tuple[Array, Array | None]:
        return self._ready(inputs).outputs(inputs, self.batch_size)[self.heads[0].name]


def _space_of(sample: Array) -> Space:
    """What a batch alone tells of its space."""
    shape, whole = sample.shape[1:], bool((sample == np.clip(np.rint(sample), 0, 255)).all())
    if len(shape) == 3 and whole:
        return Space.image(*shape)
    space = Space("array", shape, -np.inf, np.inf)
    return replace(space, scale=np.ones(shape)) if sample.dtype == np.float64 else space


def _rebuild(adapter: Callable[[], Adapter], options: Any, settled: dict[str, Any]) -> Model:
    model = AdaptedModel(adapter(), *options)
    vars(model).update(settled)
    return model
