"""Normalization layers compute with a copy of their weights, which Keras does not always renew."""

from typing import Any

from .backend import keras
from .layers import walk


def renew_statistics(network: Any) -> None:
    """Call this after setting weights."""
    for layer in (network, *walk(network).values()):
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()
        elif isinstance(layer, keras.layers.Wrapper):
            renew_statistics(layer.layer)
        elif isinstance(layer, keras.layers.Pipeline):
            for step in layer.layers:
                renew_statistics(step)
