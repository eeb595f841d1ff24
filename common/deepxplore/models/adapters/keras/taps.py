"""Reads the output of every layer while a Keras model is called.

Listening to calls, rather than rebuilding the graph, treats functional, Sequential, nested and
subclassed models alike, and needs no list of layer types.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol

from ..base import Pass, named_tensors, unused
from .backend import keras
from .layers import walk

_NOT_PROBABILITIES = (keras.activations.linear, keras.activations.relu, keras.activations.tanh)


class Watch(Protocol):
    """What a back end can tell about one call of a model."""

    def call(self, function: Callable[[Any], Any], batch: Any) -> Any:
        """`function(batch)`, whose tensors `source` and `last_activation` then know."""

    def is_tensor(self, value: Any) -> bool: ...

    def is_nested(self, tensor: Any) -> bool:
        """During the call: whether this new tensor belongs to a loop or an inner function."""

    def source(self, tensor: Any) -> Any:
        """The tensor that this one merely copies, casts or reshapes."""

    def last_activation(self, output: Any) -> tuple[str | None, Any]: ...


class _Call(NamedTuple):
    inputs: list[Any]
    output: Any
    channels_last: Any


def _reason_to_skip(watch: Watch, output: Any, rows: int | None) -> str | None:
    if not watch.is_tensor(output):
        return "its output is not a tensor"
    if watch.is_nested(output):
        return "it runs inside a loop or a function of its own"
    if not keras.backend.is_float_dtype(output.dtype):
        return f"its output is {keras.backend.standardize_dtype(output.dtype)}, not a real number"
    if not output.ndim or output.shape[0] != rows or None in tuple(output.shape[1:]):
        return "its output has no fixed shape per input"
    return None


@contextmanager
def listening(layer: Any, listen: Callable[[Any, Any], Any]) -> Iterator[None]:
    """`listen` gets the arguments and the result of each call, and may return another result."""
    original, own = layer.call, vars(layer).get("call")

    def call(*arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        return result if (other := listen(arguments, result)) is None else other

    vars(layer)["call"] = call
    try:
        yield
    finally:
        del vars(layer)["call"]
        vars(layer).update({"call": own} if own else {})


def tapped_call(network: Any, batch: Any, exclude: Collection[str], watch: Watch) -> Pass:
    """Call the network, and record its layers' outputs. The layers are restored afterwards."""
    layers = {
        path: layer
        for path, layer in walk(network).items()
        if not isinstance(layer, keras.Model | keras.layers.InputLayer)
    }
    rows = keras.tree.flatten(batch)[0].shape[0]
    paths: list[str] = []
    names: list[str] = []
    skipped: dict[str, str] = {}

    def record(calls: list[_Call], path: str, arguments: Any, result: Any) -> None:
        output: Any = next(iter(keras.tree.flatten(result)), None)
        if reason := _reason_to_skip(watch, output, rows):
            skipped[path] = reason
            return
        first = getattr(layers[path], "data_format", None) == "channels_first" and output.ndim > 2
        inputs = [*filter(watch.is_tensor, keras.tree.flatten(arguments))]
        paths.append(path)
        calls.append(_Call(inputs, output, keras.ops.moveaxis(output, 1, -1) if first else output))

    def call(inputs: Any) -> tuple[list[Any], list[_Call]]:
        calls: list[_Call] = []
        with ExitStack() as stack:
            for path, layer in layers.items():
                stack.enter_context(listening(layer, partial(record, calls, path)))
            outputs = _by_name(network, network(inputs, training=False))
        names.extend(outputs)
        return [*outputs.values()], calls

    outputs, calls = watch.call(call, batch)
    measured: dict[str, Any] = {}
    seen: set[int] = set()
    unbounded: set[int] = set()
    for path, own in zip(paths, calls, strict=True):
        origin = id(watch.source(own.output))
        if _gives_no_probabilities(layers[path]):
            unbounded.add(origin)
        if origin in seen or any(id(watch.source(given)) == origin for given in own.inputs):
            skipped[path] = "it only passes on or reshapes values"
        elif path in exclude:
            skipped[path] = "it was excluded"
        else:
            measured[unused(path, measured)] = own.channels_last
            seen.add(id(watch.source(own.channels_last)))
    for path in layers:
        if path not in measured:
            skipped.setdefault(path, "it is not called directly at inference")

    def last_activation(output: Any) -> tuple[str | None, Any]:
        name, logits = watch.last_activation(output)
        return name or ("none" if id(watch.source(output)) in unbounded else None), logits

    convolutions = [path for path, layer in layers.items() if hasattr(layer, "kernel_size")]
    named = dict(zip(names, outputs, strict=True))
    return Pass(named, last_activation, measured, convolutions, skipped)


def _gives_no_probabilities(layer: Any) -> bool:
    """For back ends that do not show it in their operations."""
    if keras.config.backend() == "tensorflow":
        return False
    activation = getattr(layer, "activation", None)
    if isinstance(layer, keras.layers.Activation) and activation is keras.activations.linear:
        return False
    return activation in _NOT_PROBABILITIES or isinstance(layer, keras.layers.ReLU)


def _by_name(network: Any, outputs: Any) -> dict[str, Any]:
    names = getattr(network, "output_names", ())
    if isinstance(outputs, list | tuple) and len(names) == len(outputs):
        outputs = dict(zip(names, outputs, strict=True))
    return named_tensors(outputs)
