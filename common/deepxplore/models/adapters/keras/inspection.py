"""Looks inside a Keras model, which runs eagerly for that: at its tensors, or at its calls."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ....core.arrays import Array, Generator, pad_rows
from ..activations import reason_to_skip
from ..base import named_tensors, unused
from ..calls import Call, Recorder, Window, replaced
from ..inspection import INPUT, Inspector, coarsest, jitter, jitter_packed
from ..nested import leaves, mapped, row_count
from .backend import keras
from .layers import computing_layers, walk
from .taps import listening, patched

_ELEMENTWISE = {
    *("Add", "Subtract", "Average", "Concatenate", "Flatten", "Reshape", "Permute", "Identity"),
    *("BatchNormalization", "Normalization", "Rescaling", "Dropout", "GaussianNoise", "Cast"),
    *("ZeroPadding", "Cropping", "UpSampling", "SpatialDropout", "Transpose", "GetItem", "Pad"),
}
_ACTIVATIONS = {"ReLU", "LeakyReLU", "PReLU", "Relu", "Relu6", "relu", "relu6", "leaky_relu"}
_POOLINGS: dict[str, Any] = {"MaxPooling": "max", "AveragePooling": "mean"}


def _window(layer: Any, size: Any) -> Window:
    first, dilation = layer.data_format == "channels_first", getattr(layer, "dilation_rate", 1)
    causal = (np.array(size) - 1) * dilation
    padding = {"valid": 0, "same": None, "causal": causal.tolist()}[layer.padding]
    return Window(first, size, layer.strides, padding, dilation)


def _described(path: str, layer: Any, sources: list[int | None]) -> Call:
    name = type(layer).__name__
    call, family = Call(path, name, sources=sources), name.removesuffix("D").rstrip("123")
    if not type(layer).__module__.startswith("keras."):
        return call
    scales = name in ("Multiply", "Divide", "TrueDivide") and len(sources) == 1
    if family in _ELEMENTWISE or scales:
        return replace(call, kind="elementwise")
    if name in _ACTIVATIONS and not getattr(layer, "threshold", 0):
        return replace(call, kind="activation")
    if family in _POOLINGS:
        return replace(call, kind=_POOLINGS[family], window=_window(layer, layer.pool_size))
    if (pooling := family.removeprefix("Global")) in _POOLINGS:
        window = Window(layer.data_format == "channels_first")
        return replace(call, kind=_POOLINGS[pooling], window=window)
    if family not in ("Dense", "Conv", "DepthwiseConv"):
        return call
    kernel = keras.ops.convert_to_numpy(layer.kernel)
    call.bias = keras.ops.convert_to_numpy(layer.bias) if layer.use_bias else None
    if family == "Dense":
        return replace(call, kind="dense", kernel=kernel)
    kernel = kernel.reshape(*kernel.shape[:-2], 1, -1) if family == "DepthwiseConv" else kernel
    window = _window(layer, layer.kernel_size)
    return replace(call, kind="convolution", kernel=kernel, window=window)


def _again(function: Any, arguments: Any, tensors: list[Any], *arrays: Array) -> Array:
    others = [*map(keras.ops.convert_to_tensor, arrays)]
    return keras.ops.convert_to_numpy(function(*replaced(arguments, tensors, others)))


def _record_calls(
    network: Any, call: Callable[[Any], Any], batch: Array, wanted: Collection[int] | None
) -> list[Call]:
    """A layer's activation counts as a separate call."""
    layers = walk(network)
    recorder = Recorder(keras.ops.convert_to_numpy, wanted)
    before_activation: list[Any] = []

    def activate(activation: Any, values: Any) -> Any:
        before_activation.append(values)
        return activation(values)

    def record(path: str, layer: Any, activation: Any, arguments: Any, result: Any) -> None:
        tensors = [*filter(keras.ops.is_tensor, leaves(arguments))]
        if not isinstance(layer, keras.layers.Layer):  # A bare operation may take constants.
            tensors = [tensor for tensor in tensors if recorder.giver(tensor) is not None]
        plain = before_activation.pop() if activation and before_activation else leaves(result)[0]
        if not isinstance(layer, keras.layers.Activation):
            described = _described(path, layer, [*map(recorder.giver, tensors)])
            described.again = partial(_again, layer, arguments, tensors)
            recorder.add(described, plain)
        if activation and plain is not result:
            name = getattr(activation, "__name__", type(activation).__name__)
            known = name in _ACTIVATIONS and activation.__module__.startswith("keras.")
            again = partial(_again, activation, [plain], [plain])
            kind: Any = "activation" if known else "other"
            recorder.add(Call(path, name, kind, [recorder.giver(plain)], again), leaves(result)[0])

    innermost = {
        path: layer
        for path, layer in layers.items()
        if not isinstance(layer, keras.layers.InputLayer)
        and not any(other.startswith(f"{path}/") for other in layers)
    }
    for model in (network, *(m for m in layers.values() if isinstance(m, keras.Model))):
        operations = getattr(model, "operations", ())
        innermost |= {op.name: op for op in operations if not isinstance(op, keras.layers.Layer)}
    recorder.add(Call(INPUT, INPUT), tensor := keras.ops.convert_to_tensor(batch))
    with ExitStack() as stack:
        for path, layer in innermost.items():
            activation = vars(layer).get("activation")
            if activation:
                stack.enter_context(patched(layer, "activation", partial(activate, activation)))
            stack.enter_context(listening(layer, partial(record, path, layer, activation)))
        call(tensor)
    return recorder.calls


def _jittered(layer: Any, rng: Generator) -> list[tuple[Any, Array]]:
    """Other values for the weights of a layer after `quantize`."""
    mode, moved = layer.quantization_mode, []
    for weight in (w for w in layer.weights if w.name.endswith(("kernel", "embeddings"))):
        values = keras.ops.convert_to_numpy(weight)
        if mode == "float8":  # They stay float32, and each call rounds them to three bits.
            values = values * rng.uniform(1 - 2**-4, 1 + 2**-4, values.shape).astype(values.dtype)
        elif mode == "int4":
            values = jitter_packed(values, 4, rng, signed=True)
        elif mode == "awq" or getattr(layer.dtype_policy, "weight_bits", 8) == 4:
            values = jitter_packed(values, 4, rng, signed=False)
        else:
            values = jitter(values, rng)
        moved.append((weight, values))
    return moved


class KerasInspector(Inspector):
    """`weights` stand in for those of the network, which is never changed."""

    lists_calls = True

    def __init__(self, network: Any, packed: Callable[[Any], Any], weights: Any = ()) -> None:
        super().__init__()
        self._network, self._packed, self._weights = network, packed, weights
        self._layers = computing_layers(network)
        types = {layer.compute_dtype for layer in self._layers.values()}
        layers = network._flatten_layers()  # Also those inside attention and wrappers.
        self._quantised = [x for x in layers if x.quantization_mode and not x._layers]
        self.can_jitter = bool(self._quantised)
        self.dynamic = any(getattr(layer, "inputs_quantizer", None) for layer in self._quantised)
        types |= {weight.dtype for weight in network.weights}
        self.precision = "int8" if self._quantised else coarsest(types)

    def jittered(self, rng: Generator) -> Inspector:
        weights = [pair for layer in self._quantised for pair in _jittered(layer, rng)]
        return KerasInspector(self._network, self._packed, weights)

    def run(
        self, batch: Any, wanted: Collection[str] | None = None, forced: Mapping[str, Array] = {}
    ) -> dict[str, Array]:
        rows = row_count(batch)
        padded = max(rows, 2)  # oneDNN is very slow on a batch of one.
        tensors: dict[str, Array] = {}
        seen: list[str] = []

        def record(path: str, arguments: Any, result: Any) -> Any:
            if reason_to_skip(result, padded):
                return result
            seen.append(name := unused(path, seen))
            if wanted is None or name in wanted:
                tensors[name] = keras.ops.convert_to_numpy(keras.ops.cast(result, "float32"))[:rows]
            if name not in forced:
                return result
            return keras.ops.cast(pad_rows(forced[name].astype(np.float32), padded), result.dtype)

        batch = mapped(lambda values: keras.ops.array(pad_rows(values, padded)), batch)
        batch = batch if isinstance(batch, dict) else record(INPUT, (), batch)
        with ExitStack() as stack:
            for path, layer in self._layers.items():
                stack.enter_context(listening(layer, partial(record, path)))
            results = self._call(batch)
        self._last, before = seen[-1], len(seen)
        for result in named_tensors(results).values():
            record("the output", (), result)
        self.outputs = seen[before:]
        return tensors

    def calls(self, batch: Array, wanted: Collection[int] | None = None) -> list[Call]:
        return _record_calls(self._network, self._call, batch, wanted)

    def _call(self, batch: Any) -> Any:
        with keras.StatelessScope(self._weights) if self._weights else nullcontext():
            return self._network(self._packed(batch), training=False)

    def layer_of(self, tensor: str) -> str:
        return self._last if tensor in self.outputs else tensor
