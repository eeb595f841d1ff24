"""A hash of what a Keras model computes with its weights."""

from typing import Any

import numpy as np

from ....core.hashing import data_hash
from .backend import keras
from .layers import walk

# Whole configurations would not do: they hold numbered names, and grow with each version of Keras.
_SETTINGS = (
    *("activation", "recurrent_activation", "negative_slope", "max_value", "threshold", "alpha"),
    *("strides", "padding", "dilation_rate", "pool_size", "cropping", "size", "interpolation"),
    *("scale", "offset", "epsilon", "axis", "input_mean", "input_variance", "go_backwards"),
)


def structure_hash(network: Any) -> str:
    """Of the layers' types and settings, in order."""
    layers = [
        [type(layer).__name__, *(_text(getattr(layer, name, None)) for name in _SETTINGS)]
        for layer in walk(network).values()
        if not isinstance(layer, keras.layers.InputLayer | keras.Model)
    ]
    return data_hash(layers)[:16]


def _text(value: Any) -> str:
    """The same before and after saving, which turns tuples and arrays into lists."""
    if isinstance(value, list | tuple | np.ndarray) and np.ndim(value):
        return ",".join(map(_text, value))
    if isinstance(value, int | float | np.number):
        return f"{float(value):.6g}"
    return value if isinstance(value, str) else getattr(value, "__name__", type(value).__name__)
