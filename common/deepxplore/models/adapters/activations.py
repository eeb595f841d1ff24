"""A function shows its layers by returning `(outputs, {"name": activation, ...})`."""

from collections.abc import Collection, Mapping
from typing import Any

from .base import Pass, named_tensors


def split(result: Any) -> tuple[Any, dict[str, Any]]:
    """The outputs, and the activations if there are any."""
    if type(result) is tuple and len(result) == 2 and isinstance(result[1], Mapping):
        return result[0], named_tensors(result[1])
    return result, {}


def with_layers(
    result: Pass, activations: Mapping[str, Any], batch: Any, exclude: Collection[str]
) -> Pass:
    """Fill in the layers of a pass. Activations of four axes count as convolutions."""
    rows = len(next(iter(named_tensors(batch).values())))
    for name, own in activations.items():
        if "float" not in str(own.dtype):
            result.skipped[name] = f"its output is {own.dtype}, not a real number"
        elif own.shape[:1] != (rows,):
            result.skipped[name] = "its output has no fixed shape per input"
        elif name in exclude:
            result.skipped[name] = "it was excluded"
        else:
            result.layers[name] = own
    result.convolutions = [name for name, own in result.layers.items() if own.ndim == 4]
    return result
