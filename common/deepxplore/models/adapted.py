"""The model that `load_model` makes: an adapter with its preprocessing and batching.

Scores, neurons and objectives are written here once, and run in the adapter's engine.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ..core.arrays import Array, pad_rows
from ..core.devices import Device
from ..core.errors import InputError
from .adapters.base import Adapter, Pass
from .adapters.engines.base import Body, Engine, Program
from .base import Model
from .batching import in_batches
from .examination import wants_channels_first
from .neurons import neuron_count, neuron_values
from .objective import Objective, Slope
from .outputs import to_scores
from .preprocessing import Preprocess

# A layer's output, its gradient and a copy in the library's own layout, in float32.
_BYTES_PER_ACTIVATION = 12


@dataclass(frozen=True)
class Structure:
    """What a pass showed that holds for all inputs of its shape.

    Attributes:
        values: How many activations an input causes, its own values included.
    """

    layers: dict[str, tuple[int, ...]] = field(default_factory=dict)
    convolutions: Sequence[str] = ()
    activation: str | None = None
    values: int = 0


class AdaptedModel(Model):
    def __init__(
        self,
        adapter: Adapter,
        name: str,
        preprocess: str | Preprocess | None = None,
        output: str | None = None,
        class_names: Sequence[str] = (),
    ) -> None:
        self.adapter, self.engine, self.device = adapter, adapter.engine, adapter.engine.device
        super().__init__(name, preprocess, output, class_names)
        self.network, self.input_shape = adapter.network, adapter.input_shape
        self.batch_independent, self.rescales = adapter.batch_independent, adapter.rescales
        self.function, self.saved_loss = adapter.source, adapter.loss
        self._memory_errors = self.engine.memory_errors
        self._programs: dict[Hashable, Program] = {}
        self._structure = Structure()
        self._channels_first = False

    def __copy__(self) -> "AdaptedModel":
        """Programs report to the model that made them, so a copy makes its own."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _programs={}, _shape=None)
        return twin

    def fingerprint(self) -> str:
        return self.adapter.fingerprint()

    def place(self, device: str | Device) -> None:
        self.engine.place(device)
        if self.engine.device != self.device:
            self.device, self.batch_size = self.engine.device, self.engine.device.most_rows
            self._programs, self._shape = {}, None

    def recipe(self) -> Callable[[], Model]:
        options = (self.name, self.preprocess, self.output, self.class_names)
        return partial(_rebuild, self.adapter.recipe(), *options)

    def layers(self, granularity: str = "channel") -> dict[str, int]:
        return {path: neuron_count(own, granularity) for path, own in self._layer_shapes().items()}

    def convolutions(self) -> dict[str, tuple[int, ...]]:
        shapes = self._layer_shapes()
        return {path: shapes[path] for path in shapes if path in self._structure.convolutions}

    def _layer_shapes(self) -> dict[str, tuple[int, ...]]:
        declared = [side or 0 for side in self.input_shape or (0,)]
        if not self._structure.values and all(declared):
            with suppress(InputError):  # Its preprocessing may need inputs of another shape.
                self._sample_outputs(np.zeros((2, *declared), np.float32))
        return self._structure.layers

    def measure(
        self, inputs: Array, granularity: str = "channel", scaled: bool = False
    ) -> tuple[Array, Array]:
        def body(batch: Any) -> list[Any]:
            result = self._run(batch)
            neurons = neuron_values(self.engine, result.layers.values(), granularity, scaled)
            return [self._scores(result), neurons]

        self.prepare(inputs[:8])
        if not self.layers():
            return super().measure(inputs)
        shapes = [(self.width,), (sum(self.layers(granularity).values()),)]
        program = partial(self._call, ("measure", self.output, granularity, scaled), body)
        scores, values = in_batches(self, program, [inputs], shapes)
        return scores, values

    def gradient(self, inputs: Array, objective: Objective) -> Slope:
        self.prepare(inputs[:8])
        self.require_gradients()
        count = 0 if objective.neurons is None else objective.neurons.shape[1]
        function, arguments = (
            self.gradient_function(inputs, objective),
            [inputs, *objective.arrays()],
        )
        shapes = [(self.width,), inputs.shape[1:], (count,)]
        return Slope(*in_batches(self, function, arguments, shapes))

    def gradient_function(self, inputs: Array, objective: Objective) -> Callable[..., list[Array]]:
        """From one batch of inputs and `objective.arrays()` to the fields of a `Slope`."""
        engine, ops = self.engine, self.engine.ops
        link, granularity = objective.link, objective.granularity

        def total(weights: Any, neuron_term: Sequence[Any], batch: Any) -> list[Any]:
            result = self._run(batch)
            scores = self._scores(result)
            value = ops.sum(
                weights * (scores if link == "identity" else getattr(ops, link)(scores))
            )
            if not neuron_term:
                return [value, scores, scores[:, :0]]
            neurons, strengths, goals = neuron_term
            everything = neuron_values(engine, result.layers.values(), granularity, scaled=False)
            own = ops.gather(everything, neurons)
            return [
                value + ops.sum(ops.where(own <= goals, strengths, -strengths) * own),
                scores,
                own,
            ]

        def body(batch: Any, weights: Any, *neuron_term: Any) -> Sequence[Any]:
            gradient, scores, own = engine.gradient(partial(total, weights, neuron_term), batch)
            return [scores, gradient, own]

        key = (
            "gradient",
            self.output,
            link,
            granularity,
            objective.arrays()[-1].shape[1:],
            objective.neurons is None,
        )
        return partial(self._call, key, body, gradient=True)

    def _sample_outputs(self, sample: Array) -> Array:
        def outputs(channels_first: bool) -> Array:
            self._channels_first = channels_first
            return Model._sample_outputs(self, sample)

        doubtful = self.adapter.channels_first and sample.ndim == 4 and sample.shape[-1] <= 4
        result = outputs(doubtful and wants_channels_first(self.name, outputs))
        self.differentiable = self._program("forward", self._outputs, [sample]).has_gradient(sample)
        fitting = self.device.activation_bytes / (_BYTES_PER_ACTIVATION * self._structure.values)
        if self.differentiable or self._structure.layers:
            self.batch_size = min(self.batch_size, 2 ** int(math.log2(max(fitting, 2))))
        return result

    def _hints(self) -> tuple[str | None, str]:
        return self._structure.activation, self.saved_loss.lower()

    def _forward(self, inputs: Array) -> tuple[Array, Array | None]:
        self.adapter.build(lambda: self._arrange(self.engine, self.engine.tensor(inputs[:1])))
        outputs, *logits = self._call("forward", self._outputs, inputs)
        return outputs, logits[0] if logits else None

    def _outputs(self, batch: Any) -> list[Any]:
        result = self._run(batch)
        layers = {path: tuple(output.shape[1:]) for path, output in result.layers.items()}
        size = math.prod(batch.shape[1:])
        # Where no layer shows, assume a network as deep as ResNet-50.
        values = size + (sum(map(math.prod, layers.values())) or 200 * size)
        self._structure = Structure(layers, [*result.convolutions], result.activation, values)
        self.skipped_layers = result.skipped
        both = [result.outputs] if result.logits is None else [result.outputs, result.logits]
        return [self.engine.cast(tensor, np.float32) for tensor in both]

    def _arrange(self, engine: Engine, batch: Any) -> Any:
        batch = super()._arrange(engine, batch)
        return engine.ops.transpose(batch, (0, 3, 1, 2)) if self._channels_first else batch

    def _run(self, batch: Any) -> Pass:
        return self.adapter.run(self._arrange(self.engine, batch))

    def _scores(self, result: Pass) -> Any:
        sides = tuple(result.outputs.shape[1:])
        rows = (-1, self.width if None in sides else math.prod(sides))
        both = (
            own if own is None else self.engine.ops.reshape(self.engine.cast(own, np.float32), rows)
            for own in (result.outputs, result.logits)
        )
        return to_scores(self.engine.ops, str(self.output), *both)

    def _program(
        self, key: Hashable, body: Body, arrays: Sequence[Array], gradient: bool = False
    ) -> Program:
        key = (key, arrays[0].shape[1:], self._channels_first)
        if key not in self._programs:
            self._programs[key] = self.engine.program(body, arrays, gradient=gradient)
        return self._programs[key]

    def _call(
        self, key: Hashable, body: Body, *arrays: Array, gradient: bool = False
    ) -> list[Array]:
        program, count = self._program(key, body, arrays, gradient), len(arrays[0])
        rows = min(self.engine.padded_rows(count, self._structure.values), self.batch_size)
        if rows <= count:
            return program(*arrays)
        return [result[:count] for result in program(*(pad_rows(own, rows) for own in arrays))]


def _rebuild(adapter: Callable[[], Adapter], *options: Any) -> Model:
    return AdaptedModel(adapter(), *options)
