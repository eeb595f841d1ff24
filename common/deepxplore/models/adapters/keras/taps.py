"""Reads the output of every layer while a Keras model is traced.

Listening to calls, rather than rebuilding the graph, treats functional, Sequential, nested and
subclassed models alike, and needs no list of layer types.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from .backend import keras, tf

_SHAPE_OPS = ("Identity", "Reshape", "Squeeze", "ExpandDims", "EnsureShape", "Cast")
_OPAQUE_OPS = ("StopGradient", "Round", "Rint", "Floor", "Ceil", "PyFunc", "PyFuncStateless")


@dataclass
class Taps:
    """Layer outputs by path, channels last, and the reason for each layer left out."""

    outputs: dict[str, Any] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def _children(layer: Any) -> list[Any]:
    if isinstance(layer, keras.Model):
        return list(layer.layers)
    if type(layer).__module__.startswith("keras."):
        return []  # Keras's own wrappers and recurrent layers count as one layer.
    held = [value for name, value in vars(layer).items() if not name.startswith("_")]
    return [item for item in tf.nest.flatten(held) if isinstance(item, keras.layers.Layer)]


def walk(model: Any) -> dict[str, Any]:
    """Every layer once, by its path of names through nested models and custom blocks."""
    found: dict[int, tuple[str, Any]] = {id(model): ("", model)}
    paths: dict[str, Any] = {}

    def visit(parent: Any, prefix: str) -> None:
        for layer in _children(parent):
            if id(layer) not in found:
                path = _unused(prefix + layer.name, paths)
                found[id(layer)] = (path, layer)
                paths[path] = layer
                visit(layer, path + "/")

    visit(model, "")
    return paths


def _unused(path: str, taken: Collection[str]) -> str:
    name, count = path, 1
    while name in taken:
        count += 1
        name = f"{path}#{count}"
    return name


def source(tensor: Any) -> Any:
    """The tensor that this one merely copies, casts or reshapes."""
    while tensor.op.type in _SHAPE_OPS:
        tensor = tensor.op.inputs[0]
    return tensor


def reaches_smoothly(outputs: Any, inputs: Any) -> bool:
    """Whether a path of real-valued, differentiable operations leads from inputs to outputs."""
    waiting, seen = [outputs], set()
    while waiting:
        tensor = waiting.pop()
        if tensor is inputs:
            return True
        # Recurrent layers carry their values in lists, whose type is "variant".
        real = tensor.dtype.is_floating or tensor.dtype == tf.variant
        if real and tensor.op.type not in _OPAQUE_OPS and tensor.op not in seen:
            seen.add(tensor.op)
            waiting += tensor.op.inputs
    return False


def _reason_to_skip(output: Any, arguments: Any, inputs: Any, seen: Taps) -> str | None:
    if not tf.is_symbolic_tensor(output):
        return "its output is not a tensor"
    if output.graph is not inputs.graph:
        return "it runs inside a loop or a function of its own"
    if not output.dtype.is_floating:
        return f"its output is {output.dtype.name}, not a real number"
    shape = output.shape
    if not shape.rank or shape[0] is not None or not shape[1:].is_fully_defined():
        return "its output has no fixed shape per input"
    earlier = [*tf.nest.flatten(arguments), *seen.outputs.values()]
    origin = source(output)
    if any(tf.is_symbolic_tensor(other) and source(other) is origin for other in earlier):
        return "it only passes on or reshapes values"
    return None


@contextmanager
def tapped(model: Any, inputs: Any, exclude: Collection[str] = ()) -> Iterator[Taps]:
    """Record layer outputs during a traced call. The layers are restored afterwards."""
    taps = Taps()
    layers = {
        path: layer
        for path, layer in walk(model).items()
        if not isinstance(layer, keras.Model | keras.layers.InputLayer)
    }
    called: set[str] = set()

    def listen(path: str, layer: Any) -> Callable[..., Any]:
        original = layer.call

        def call(*arguments: Any, **keywords: Any) -> Any:
            result = original(*arguments, **keywords)
            called.add(path)
            output = next(iter(tf.nest.flatten(result)), None)
            reason = _reason_to_skip(output, arguments, inputs, taps)
            if path in exclude or reason:
                taps.skipped[path] = reason or "it was excluded"
                return result
            assert output is not None
            if getattr(layer, "data_format", None) == "channels_first" and output.shape.rank > 2:
                output = keras.ops.moveaxis(output, 1, -1)
            taps.outputs[_unused(path, taps.outputs)] = output
            return result

        return call

    own_calls = {path: vars(layer).get("call") for path, layer in layers.items()}
    for path, layer in layers.items():
        vars(layer)["call"] = listen(path, layer)
    try:
        yield taps
    finally:
        for path, layer in layers.items():
            if own_calls[path] is None:
                del vars(layer)["call"]
            else:
                vars(layer)["call"] = own_calls[path]
    for path in layers:
        if path not in called:
            taps.skipped[path] = "it is not called directly at inference"


def neuron_values(taps: Taps, granularity: str, scaled: bool) -> Any:
    """All neurons side by side: [inputs, neurons].

    With `scaled`, each layer's whole output is first mapped to [0, 1] per input. A constant
    layer becomes 0.
    """
    columns = []
    for output in taps.outputs.values():
        channels = output.shape[-1] if output.shape.rank > 1 else 1
        size = output.shape[1:].num_elements()
        values = tf.reshape(tf.cast(output, tf.float32), (-1, size))
        if scaled:
            values -= tf.reduce_min(values, axis=1, keepdims=True)
            span = tf.reduce_max(values, axis=1, keepdims=True)
        if granularity == "channel" and size > channels:
            values = _channel_means(values, size // channels, channels)
        columns.append(tf.math.divide_no_nan(values, span) if scaled else values)
    return tf.concat(columns, axis=1)


def _channel_means(values: Any, positions: int, channels: int) -> Any:
    # TensorFlow's CPU reduction is slow over a middle axis when few channels follow it, so
    # first add up wide rows that each hold several positions.
    fold = max((n for n in range(1, 65) if positions % n == 0 and n * channels <= 256), default=1)
    wide = tf.reduce_sum(tf.reshape(values, (-1, positions // fold, fold * channels)), axis=1)
    return tf.reduce_sum(tf.reshape(wide, (-1, fold, channels)), axis=1) / positions
