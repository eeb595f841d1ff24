"""The layers of a Keras model, named by their paths."""

from collections.abc import Sequence
from typing import Any

from ..base import unused
from .backend import keras

_SCALING = (keras.layers.Rescaling, keras.layers.Normalization, keras.layers.BatchNormalization)


def _children(layer: Any) -> list[Any]:
    if isinstance(layer, keras.Model):
        return list(layer.layers)
    if type(layer).__module__.startswith("keras."):
        return []  # Keras's own wrappers and recurrent layers count as one layer.
    # On PyTorch, a layer is a module, and those keep their submodules apart.
    attributes = [*vars(layer).items(), *getattr(layer, "named_children", tuple)()]
    held = [value for name, value in attributes if not name.startswith("_")]
    return [item for item in keras.tree.flatten(held) if isinstance(item, keras.layers.Layer)]


def walk(model: Any) -> dict[str, Any]:
    """Every layer once, by its path of names through nested models and custom blocks."""
    found: dict[int, tuple[str, Any]] = {id(model): ("", model)}
    paths: dict[str, Any] = {}

    def visit(parent: Any, prefix: str) -> None:
        for layer in _children(parent):
            if id(layer) not in found:
                path = unused(prefix + layer.name, paths)
                found[id(layer)] = (path, layer)
                paths[path] = layer
                visit(layer, path + "/")

    visit(model, "")
    return paths


def scales_before_first_weights(layers: Sequence[Any]) -> bool:
    for layer in layers:
        if isinstance(layer, _SCALING):
            return True
        if layer.weights and not isinstance(layer, keras.Model):
            return False
    return False
