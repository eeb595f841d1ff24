"""Which outputs of layers count as neurons, and how a function shows its layers."""

from collections.abc import Collection, Mapping
from typing import Any

from .base import Pass, named_tensors
from .nested import row_count


def reason_to_skip(output: Any, rows: int | None) -> str | None:
    """Why this is no real-valued tensor with a row per input, in any framework."""
    if not hasattr(output, "ndim"):
        return "its output is not a tensor"
    dtype = str(getattr(output.dtype, "name", output.dtype)).removeprefix("torch.")
    if "float" not in dtype:
        return f"its output is {dtype}, not a real number"
    if not output.ndim or output.shape[0] != rows or None in tuple(output.shape[1:]):
        return "its output has no fixed shape per input"
    return None


def split(result: Any) -> tuple[Any, dict[str, Any]]:
    """A function may return `(outputs, {"name": activation, ...})`, or only its outputs."""
    if type(result) is tuple and len(result) == 2 and isinstance(result[1], Mapping):
        return result[0], named_tensors(result[1])
    return result, {}


def with_layers(
    result: Pass, activations: Mapping[str, Any], batch: Any, exclude: Collection[str]
) -> Pass:
    """Fill in the layers of a pass. Activations of four axes count as convolutions."""
    for name, layer in activations.items():
        if reason := reason_to_skip(layer, row_count(batch)):
            result.skipped[name] = reason
        elif name in exclude:
            result.skipped[name] = "it was excluded"
        else:
            result.layers[name] = layer
    result.convolutions = [name for name, layer in result.layers.items() if layer.ndim == 4]
    return result
