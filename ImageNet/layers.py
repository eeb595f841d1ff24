"""Applies a layer that is named after its publisher's tensors."""

from typing import Any

import deepxplore as dx


def apply(layer: Any, values: Any, *weights: dx.Array) -> Any:
    """PyTorch allows no dot in a weight's path, so the layer is built under a name with none."""
    name, layer.name = layer.name, layer.name.replace(".", "_")
    values, layer.name = layer(values), name
    layer.set_weights(weights)
    return values
