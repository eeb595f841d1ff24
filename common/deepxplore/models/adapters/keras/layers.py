"""The layers of a Keras model: their paths, and a hash of what they compute."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ....core.hashing import data_hash
from ..base import unused
from .backend import keras

_SCALING = (keras.layers.Rescaling, keras.layers.Normalization, keras.layers.BatchNormalization)
# Whole configurations would not do: they hold numbered names, and grow with each version of Keras.
_SETTINGS = (
    *("activation", "recurrent_activation", "negative_slope", "max_value", "threshold", "alpha"),
    *("strides", "padding", "dilation_rate", "pool_size", "cropping", "size", "interpolation"),
    *("scale", "offset", "epsilon", "axis", "input_mean", "input_variance", "go_backwards"),
)


def _children(layer: Any) -> list[Any]:
    if isinstance(layer, keras.Model):
        return list(layer.layers)
    if type(layer).__module__.startswith("keras."):
        return []  # Keras's wrappers and recurrent layers count as one layer.
    # On PyTorch, a layer is a module, and those keep their submodules apart.
    attributes = [*vars(layer).items(), *getattr(layer, "named_children", tuple)()]
    held = [value for name, value in attributes if not name.startswith("_")]
    return [item for item in keras.tree.flatten(held) if isinstance(item, keras.layers.Layer)]


def walk(model: Any) -> dict[str, Any]:
    """Every layer once, by its path of names through nested models and custom blocks."""
    found = {id(model)}
    paths: dict[str, Any] = {}

    def visit(parent: Any, prefix: str) -> None:
        for layer in _children(parent):
            if id(layer) not in found:
                path = unused(prefix + layer.name, paths)
                found.add(id(layer))
                paths[path] = layer
                visit(layer, path + "/")

    visit(model, "")
    return paths


def computing_layers(model: Any) -> dict[str, Any]:
    """Without its inputs and nested models, which compute nothing themselves."""
    passive = keras.Model | keras.layers.InputLayer
    return {path: layer for path, layer in walk(model).items() if not isinstance(layer, passive)}


def scales_before_first_weights(layers: Sequence[Any]) -> bool:
    for layer in layers:
        if isinstance(layer, _SCALING):
            return True
        if layer.weights and not isinstance(layer, keras.Model):
            return False
    return False


def fingerprint(network: Any) -> str:
    """Two hashes: of the weights, and of the layers' types and settings in order."""
    weights = hashlib.sha256()
    for weight in network.weights:
        weights.update(repr(tuple(weight.shape)).encode())
        weights.update(np.ascontiguousarray(weight.numpy()).view(np.uint8).data)
    layers = [
        [type(layer).__name__, *(_text(getattr(layer, name, None)) for name in _SETTINGS)]
        for layer in computing_layers(network).values()
    ]
    return f"{weights.hexdigest()}+{data_hash(layers)[:16]}"


def _text(value: Any) -> str:
    """The same before and after saving, which turns tuples and arrays into lists."""
    if isinstance(value, list | tuple | np.ndarray) and np.ndim(value):
        return ",".join(map(_text, value))
    if isinstance(value, int | float | np.number):
        return f"{float(value):.6g}"
    return value if isinstance(value, str) else getattr(value, "__name__", type(value).__name__)
