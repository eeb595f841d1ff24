"""A Keras model as bytes, for workers that share no disk with us."""

import tempfile
from collections.abc import Callable
from functools import partial
from inspect import isfunction
from pathlib import Path
from typing import Any

from . import keras2  # noqa: F401  It registers what models from Keras 2 files are made of.
from .backend import keras
from .layers import walk


def packed(network: Any) -> Callable[[], Any]:
    """A function that makes the model again, with the custom classes and functions that it uses."""
    with tempfile.TemporaryDirectory() as folder:
        network.save(path := Path(folder, "model.keras"))
        return partial(_load, path.read_bytes(), _custom_objects(network))


def _custom_objects(network: Any) -> dict[str, Any]:
    layers = [network, *walk(network).values()]
    # Keras keeps wrappers of a layer's methods on the instance. They are not its parts.
    parts = [
        *layers,
        *(own for layer in layers for k, own in vars(layer).items() if not hasattr(type(layer), k)),
    ]
    named: list[Any] = [part for part in parts if isfunction(part)]
    named += [type(part) for part in parts if hasattr(type(part), "get_config")]
    own = [item for item in named if not str(item.__module__).startswith("keras.")]
    return {keras.saving.get_registered_name(item): item for item in own}


def _load(content: bytes, custom: dict[str, Any]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.keras")).write_bytes(content)
        # Code in the model is allowed: the process that sent it already runs it.
        return keras.saving.load_model(path, custom, compile=False, safe_mode=False)
