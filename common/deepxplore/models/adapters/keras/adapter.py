"""A Keras model under test: three traced functions, each traced once for all batch sizes."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ....core.arrays import Array, power_of_two
from ....core.devices import Device, choose_device
from ...base import Model, Objective, Slope, only
from ...outputs import to_scores
from ...preprocessing import Preprocess
from ...recipes import from_network
from .backend import keras, tf
from .taps import Taps, neuron_values, reaches_smoothly, source, tapped, walk
from .tensorflow import GraphFunction

# A layer's output, its gradient and a copy in oneDNN's layout, in float32.
_BYTES_PER_ACTIVATION = 12
_SCALING_LAYERS = (
    keras.layers.Rescaling,
    keras.layers.Normalization,
    keras.layers.BatchNormalization,
)


class KerasModel(Model):
    """Runs a Keras model in inference mode, and never changes it."""

    _memory_errors = (MemoryError, tf.errors.ResourceExhaustedError)

    def __init__(
        self,
        network: Any,
        name: str | None = None,
        preprocess: str | Preprocess | None = None,
        output: str | None = None,
        class_names: Sequence[str] = (),
        exclude_layers: Collection[str] = (),
    ) -> None:
        self.device = choose_device("auto")
        super().__init__(name or network.name, preprocess, output, class_names)
        self.network = network
        self.saved_loss = ""
        self._exclude = exclude_layers
        self._functions: dict[Any, GraphFunction] = {}
        self._layer_shapes: dict[str, tuple[int, ...]] = {}
        self._activation: str | None = None
        self._cheap = False
        if getattr(network, "inputs", None):
            self.input_shape = tuple(
                only(tf.nest.flatten(network.inputs), "input", self.name).shape[1:]
            )
        layers = [network, *walk(network).values()]
        self.batch_independent = not any("float16" in layer.compute_dtype for layer in layers)
        self.rescales = _scales_before_first_weights(layers[1:])

    def __copy__(self) -> "KerasModel":
        """Traced functions report to the wrapper that traced them, so a copy traces its own."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _functions={}, _shape=None)
        return twin

    def place(self, device: str | Device) -> None:
        if (chosen := choose_device(device)) != self.device:
            self.device, self.batch_size = chosen, chosen.most_rows
            self._functions, self._shape = {}, None

    def recipe(self) -> Callable[[], Model]:
        return from_network(self.network, {**self._options(), "exclude_layers": self._exclude})

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for weight in self.network.weights:
            digest.update(repr(tuple(weight.shape)).encode())
            digest.update(np.ascontiguousarray(weight.numpy()).view(np.uint8).data)
        return digest.hexdigest()

    def convolutions(self) -> dict[str, tuple[int, ...]]:
        paths = {
            path for path, layer in walk(self.network).items() if hasattr(layer, "kernel_size")
        }
        return {path: shape for path, shape in self._layer_shapes.items() if path in paths}

    def layers(self, granularity: str = "channel") -> dict[str, int]:
        return {
            path: int(np.prod(shape[-1:] if granularity == "channel" else shape))
            for path, shape in self._layer_shapes.items()
        }

    def measure(
        self, inputs: Array, granularity: str = "channel", scaled: bool = False
    ) -> tuple[Array, Array]:
        self.prepare(inputs[:8])
        if not self._layer_shapes:
            return super().measure(inputs)

        def body(batch: Any) -> list[Any]:
            outputs, logits, taps = self._call(batch)
            return [self._traced_scores(outputs, logits), neuron_values(taps, granularity, scaled)]

        function = self._padded(self._traced(("measure", granularity, scaled), body, inputs))
        shapes = [(self.width,), (sum(self.layers(granularity).values()),)]
        scores, values = self._batched(function, [inputs], shapes)
        return scores, values

    def gradient(self, inputs: Array, objective: Objective) -> Slope:
        self.prepare(inputs[:8])
        function = self._padded(self.gradient_function(inputs, objective))
        count = 0 if objective.neurons is None else objective.neurons.shape[1]
        shapes = [(self.width,), inputs.shape[1:], (count,)]
        return Slope(*self._batched(function, [inputs, *objective.arrays()], shapes))

    def gradient_function(self, inputs: Array, objective: Objective) -> GraphFunction:
        """From inputs like these and `objective.arrays()` to the fields of a `Slope`."""
        link, granularity = objective.link, objective.granularity

        def body(batch: Any, weights: Any, *neuron_term: Any) -> list[Any]:
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(batch)
                outputs, logits, taps = self._call(batch)
                scores = self._traced_scores(outputs, logits)
                links = {"identity": tf.identity, "softmax": tf.nn.softmax, "sigmoid": tf.sigmoid}
                total = tf.reduce_sum(weights * links[link](scores))
                values = scores[:, :0]
                if neuron_term:
                    neurons, neuron_weights, goals = neuron_term
                    everything = neuron_values(taps, granularity, scaled=False)
                    values = tf.gather(everything, neurons, batch_dims=1)
                    total += tf.reduce_sum(
                        tf.where(values <= goals, neuron_weights, -neuron_weights) * values
                    )
            gradient = tape.gradient(total, batch)
            if gradient is None:
                raise self._no_gradient()
            return [scores, tf.convert_to_tensor(gradient), values]

        arrays = objective.arrays()
        key = ("gradient", link, granularity, arrays[-1].shape[1:], len(arrays))
        return self._traced(key, body, inputs, *arrays, compiled=self.device.compiles)

    def _forward(self, inputs: Array) -> tuple[Array, Array | None]:
        if not self.network.built:
            # Weights made during tracing would belong to the trace, not to the model.
            self.network(self._arrange(keras.ops, tf.constant(inputs[:1])), training=False)

        def body(batch: Any) -> list[Any]:
            outputs, logits, taps = self._call(batch)
            self._note_structure(taps, batch)
            self.differentiable = reaches_smoothly(outputs, batch)
            return [outputs] if logits is None else [outputs, logits]

        outputs, *logits = self._padded(self._traced("forward", body, inputs))(inputs)
        return outputs, logits[0] if logits else None

    def _hints(self) -> tuple[str | None, str]:
        loss = getattr(self.network, "loss", None)
        name = self.saved_loss or getattr(loss, "__name__", getattr(loss, "name", loss))
        return self._activation, str(name).lower()

    def _note_structure(self, taps: Taps, batch: Any) -> None:
        self._layer_shapes = {path: tuple(out.shape[1:]) for path, out in taps.outputs.items()}
        self.skipped_layers = taps.skipped
        values = sum(self.layers("position").values())
        if not values:  # An opaque graph: assume a network as deep as ResNet-50.
            values = 200 * batch.shape[1:].num_elements()
        values += batch.shape[1:].num_elements()
        fitting = int(self.device.activation_bytes / (_BYTES_PER_ACTIVATION * values))
        self.batch_size = min(self.batch_size, 2 ** int(np.log2(max(fitting, 2))))
        self._cheap = values < 400_000

    def _call(self, batch: Any) -> tuple[Any, Any, Taps]:
        """Outputs, the input of the last activation if it is visible, and all layer outputs."""
        arranged = self._arrange(keras.ops, batch)
        with tapped(self.network, batch, self._exclude) as taps:
            results = self.network(arranged, training=False)
        outputs = only(tf.nest.flatten(results), "output", self.name)
        last = source(outputs).op
        self._activation = {
            "Softmax": "softmax",
            "Sigmoid": "sigmoid",
            "BiasAdd": "none",
            "AddV2": "none",
            "MatMul": "none",
            "Tanh": "none",
            "Relu": "none",
        }.get(last.type)
        logits = None
        if self._activation in ("softmax", "sigmoid"):
            logits = tf.cast(last.inputs[0], tf.float32)
        return tf.cast(outputs, tf.float32), logits, taps

    def _traced_scores(self, outputs: Any, logits: Any) -> Any:
        columns = self.width if self.output == "regression" else None
        if outputs.shape[1:].is_fully_defined():
            columns = outputs.shape[1:].num_elements()
        rows = (tf.shape(outputs)[0], columns or -1)
        logits = None if logits is None else tf.reshape(logits, rows)
        return to_scores(keras.ops, str(self.output), tf.reshape(outputs, rows), logits)

    def _traced(
        self,
        key: Any,
        body: Callable[..., list[Any]],
        inputs: Array,
        *more: Array,
        compiled: bool = False,
    ) -> GraphFunction:
        """`body`, traced on first use for any batch size."""
        key = (key, inputs.shape[1:])
        if key not in self._functions:
            examples = [inputs[:0].astype(np.float32), *more]
            self._functions[key] = GraphFunction(body, examples, self.device, compiled=compiled)
        return self._functions[key]

    def _padded(self, function: GraphFunction) -> Callable[..., list[Array]]:
        return lambda *arrays: function(arrays, self._padded_size(len(arrays[0])))

    def _padded_size(self, count: int) -> int:
        """oneDNN is up to a hundred times slower on a batch of one, so that is doubled. It also
        plans each new size afresh, so cheap models get 2, 4, 8, 16, 24, 32, 48, 64 and so on.
        A GPU compiles and tunes for each size, so there all models get powers of two.
        """
        power = max(2, power_of_two(count))
        if self.device.compiles:
            return max(count, min(power, self.batch_size))
        if not self._cheap:
            return max(count, min(2, self.batch_size))
        size = power * 3 // 4 if power >= 32 and count <= power * 3 // 4 else power
        return max(count, min(size, self.batch_size))


def _scales_before_first_weights(layers: Sequence[Any]) -> bool:
    for layer in layers:
        if isinstance(layer, _SCALING_LAYERS):
            return True
        if layer.weights and not isinstance(layer, keras.Model):
            return False
    return False
