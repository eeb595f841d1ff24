"""The operations of a Keras model, with a layer's own activation as a call of its own."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ....core.arrays import Array
from ..calls import Call, Recorder, Window, leaves, replaced
from ..inspection import INPUT
from .backend import keras
from .taps import listening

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
    if family in _ELEMENTWISE or (
        name in ("Multiply", "Divide", "TrueDivide") and len(sources) == 1
    ):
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
    return replace(
        call, kind="convolution", kernel=kernel, window=_window(layer, layer.kernel_size)
    )


def _again(function: Any, arguments: Any, tensors: list[Any], *arrays: Array) -> Array:
    others = [*map(keras.ops.convert_to_tensor, arrays)]
    return keras.ops.convert_to_numpy(function(*replaced(arguments, tensors, others)))


@contextmanager
def _before_activation(layer: Any, heard: list[Any]) -> Iterator[None]:
    original = layer.activation

    def activation(values: Any) -> Any:
        heard.append(values)
        return original(values)

    vars(layer)["activation"] = activation
    try:
        yield
    finally:
        vars(layer)["activation"] = original


def record_calls(
    network: Any,
    layers: Mapping[str, Any],
    call: Callable[[Any], Any],
    batch: Array,
    wanted: Collection[int] | None,
) -> list[Call]:
    recorder = Recorder(keras.ops.convert_to_numpy, wanted)
    heard: list[Any] = []

    def record(path: str, layer: Any, activation: Any, arguments: Any, result: Any) -> None:
        tensors = [*filter(keras.ops.is_tensor, leaves(arguments))]
        if not isinstance(layer, keras.layers.Layer):  # A bare operation may take constants.
            tensors = [own for own in tensors if recorder.giver(own) is not None]
        plain = heard.pop() if activation and heard else leaves(result)[0]
        if not isinstance(layer, keras.layers.Activation):
            own = _described(path, layer, [*map(recorder.giver, tensors)])
            recorder.add(replace(own, again=partial(_again, layer, arguments, tensors)), plain)
        if activation and plain is not result:
            name = getattr(activation, "__name__", type(activation).__name__)
            known = name in _ACTIVATIONS and activation.__module__.startswith("keras.")
            again = partial(_again, activation, [plain], [plain])
            kind: Any = "activation" if known else "other"
            recorder.add(Call(path, name, kind, [recorder.giver(plain)], again), leaves(result)[0])

    models = [network, *(own for own in layers.values() if isinstance(own, keras.Model))]
    innermost = {
        path: own
        for path, own in layers.items()
        if not isinstance(own, keras.layers.InputLayer)
        and not any(other.startswith(f"{path}/") for other in layers)
    }
    for operation in (own for model in models for own in getattr(model, "operations", ())):
        if not isinstance(operation, keras.layers.Layer):
            innermost[operation.name] = operation
    recorder.add(Call(INPUT, INPUT), tensor := keras.ops.convert_to_tensor(batch))
    with ExitStack() as stack:
        for path, layer in innermost.items():
            activation = vars(layer).get("activation")
            if activation:
                stack.enter_context(_before_activation(layer, heard))
            stack.enter_context(listening(layer, partial(record, path, layer, activation)))
        call(tensor)
    return recorder.calls
