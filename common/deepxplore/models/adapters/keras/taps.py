"""Reads the output of every layer while a Keras model is called.

Listening to calls, rather than rebuilding the graph, treats functional, Sequential, nested and
subclassed models alike, and needs no list of layer types.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, NamedTuple

from ....core.errors import InputError
from ..activations import reason_to_skip
from ..base import Loading, Pass, named_tensors, unused
from ..engines import base
from .backend import Trace, keras
from .layers import computing_layers

_NOT_PROBABILITIES = (keras.activations.linear, keras.activations.relu, keras.activations.tanh)


class _Call(NamedTuple):
    inputs: list[Any]
    output: Any
    channels_last: Any


def _reason_to_skip(trace: base.Trace, output: Any, rows: int | None) -> str | None:
    if not trace.is_tensor(output):
        return "its output is not a tensor"
    if trace.is_nested(output):
        return "it runs inside a loop or a function of its own"
    return reason_to_skip(output, rows)


@contextmanager
def patched(layer: Any, name: str, function: Any) -> Iterator[None]:
    """Through `vars`, since Keras would track an attribute that is set."""
    before = vars(layer).get(name)
    vars(layer)[name] = function
    try:
        yield
    finally:
        if before:
            vars(layer)[name] = before
        else:
            del vars(layer)[name]


def listening(layer: Any, listen: Callable[[Any, Any], Any]) -> AbstractContextManager[None]:
    """`listen` gets the arguments and the result of each call, and may return another result."""
    method = "quantized_call" if getattr(layer, "quantization_mode", None) else "call"
    original = getattr(layer, method)

    def call(*arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        return result if (other := listen(arguments, result)) is None else other

    return patched(layer, method, call)


def _stateless_call(network: Any, engine: Any, batch: Any) -> Any:
    """Off TensorFlow, a model that changes its variables is refused: it would seem repeatable."""
    if keras.config.backend() == "tensorflow":
        return network(batch, training=False)
    # On PyTorch, weights that live on another device are copied, not moved.
    device = getattr(engine, "torch_device", None)
    away = [v for v in network.variables if v.value.device != device] if device else []
    placed = keras.device(str(device)) if device else nullcontext()
    with placed, keras.StatelessScope([(v, v.value.to(device)) for v in away]) as scope:
        before = dict(scope.state_mapping)
        outputs = network(batch, training=False)
    if any(before.get(key) is not value for key, value in scope.state_mapping.items()):
        raise InputError(
            f"Model {network.name} changes its own state when it is called, so no finding would "
            "hold. Switch off its dropout or other randomness, and its stateful layers."
        )
    return outputs


def tapped_call(network: Any, engine: base.Engine, batch: Any, loading: Loading) -> Pass:
    """Call the network, and record its layers' outputs. The layers are restored afterwards."""
    layers, trace = computing_layers(network), Trace()
    rows = keras.tree.flatten(batch)[0].shape[0]
    # JAX takes only tensors out of a traced call, so their paths and names are kept apart.
    paths: list[str] = []
    names: list[str] = []
    skipped: dict[str, str] = {}

    def record(calls: list[_Call], path: str, arguments: Any, result: Any) -> None:
        output: Any = next(iter(keras.tree.flatten(result)), None)
        if reason := _reason_to_skip(trace, output, rows):
            skipped[path] = reason
            return
        first = getattr(layers[path], "data_format", None) == "channels_first" and output.ndim > 2
        inputs = [*filter(trace.is_tensor, keras.tree.flatten(arguments))]
        paths.append(path)
        calls.append(_Call(inputs, output, keras.ops.moveaxis(output, 1, -1) if first else output))

    def call(inputs: Any) -> tuple[list[Any], list[_Call]]:
        calls: list[_Call] = []
        with ExitStack() as stack:
            for path, layer in layers.items():
                stack.enter_context(listening(layer, partial(record, calls, path)))
            outputs = _by_name(network, _stateless_call(network, engine, inputs))
        names.extend(outputs)
        return [*outputs.values()], calls

    outputs, calls = trace.call(call, batch)
    measured: dict[str, Any] = {}
    seen: set[int] = set()
    unbounded: set[int] = set()
    for path, tapped in zip(paths, calls, strict=True):
        origin = id(trace.source(tapped.output))
        if _gives_no_probabilities(layers[path]):
            unbounded.add(origin)
        if origin in seen or any(id(trace.source(given)) == origin for given in tapped.inputs):
            skipped[path] = "it only passes on or reshapes values"
        elif path in loading.exclude_layers:
            skipped[path] = "it was excluded"
        else:
            measured[unused(path, measured)] = tapped.channels_last
            seen.add(id(trace.source(tapped.channels_last)))
    for path in layers:
        if path not in measured:
            skipped.setdefault(path, "it is not called directly at inference")

    def last_activation(output: Any) -> tuple[str | None, Any]:
        name, logits = trace.last_activation(output)
        return name or ("none" if id(trace.source(output)) in unbounded else None), logits

    convolutions = [path for path, layer in layers.items() if hasattr(layer, "kernel_size")]
    named = dict(zip(names, outputs, strict=True))
    return Pass(named, last_activation, measured, convolutions, skipped)


def _gives_no_probabilities(layer: Any) -> bool:
    """TensorFlow's graph shows this by itself, and the other back ends' traces do not."""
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
