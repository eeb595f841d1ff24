"""Reads the output of every layer while a Keras model is traced.

Listening to calls, rather than rebuilding the graph, treats functional, Sequential, nested and
subclassed models alike, and needs no list of layer types.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from ..base import Pass, unused
from ..engines.tensorflow import last_activation, source, tf
from .backend import keras
from .layers import walk


def _reason_to_skip(output: Any, earlier: list[Any], inputs: Any) -> str | None:
    if not tf.is_symbolic_tensor(output):
        return "its output is not a tensor"
    if output.graph is not inputs.graph:
        return "it runs inside a loop or a function of its own"
    if not output.dtype.is_floating:
        return f"its output is {output.dtype.name}, not a real number"
    shape = output.shape
    if not shape.rank or shape[0] is not None or not shape[1:].is_fully_defined():
        return "its output has no fixed shape per input"
    origin = source(output)
    if any(tf.is_symbolic_tensor(other) and source(other) is origin for other in earlier):
        return "it only passes on or reshapes values"
    return None


@contextmanager
def _listening(layer: Any, listen: Callable[[Any, Any], None]) -> Iterator[None]:
    original, own = layer.call, vars(layer).get("call")

    def call(*arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        listen(arguments, result)
        return result

    vars(layer)["call"] = call
    try:
        yield
    finally:
        del vars(layer)["call"]
        vars(layer).update({"call": own} if own else {})


def tapped_call(network: Any, batch: Any, exclude: Collection[str]) -> Pass:
    """Call the network, and record its layers' outputs. The layers are restored afterwards."""
    layers = {
        path: layer
        for path, layer in walk(network).items()
        if not isinstance(layer, keras.Model | keras.layers.InputLayer)
    }
    first = keras.tree.flatten(batch)[0]
    measured: dict[str, Any] = {}
    skipped: dict[str, str] = {}

    def record(path: str, arguments: Any, result: Any) -> None:
        output: Any = next(iter(keras.tree.flatten(result)), None)
        reason = _reason_to_skip(
            output, [*keras.tree.flatten(arguments), *measured.values()], first
        )
        if path in exclude or reason:
            skipped[path] = reason or "it was excluded"
            return
        if getattr(layers[path], "data_format", None) == "channels_first" and output.ndim > 2:
            output = keras.ops.moveaxis(output, 1, -1)
        measured[unused(path, measured)] = output

    with ExitStack() as stack:
        for path, layer in layers.items():
            stack.enter_context(_listening(layer, partial(record, path)))
        outputs = network(batch, training=False)
    for path in layers:
        if path not in measured:
            skipped.setdefault(path, "it is not called directly at inference")
    convolutions = [path for path, layer in layers.items() if hasattr(layer, "kernel_size")]
    if isinstance(outputs, list | tuple) and len(getattr(network, "output_names", ())) == len(
        outputs
    ):
        outputs = dict(zip(network.output_names, outputs, strict=True))
    return Pass(outputs, last_activation, measured, convolutions, skipped)
