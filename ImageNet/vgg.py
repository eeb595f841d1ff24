"""A Keras VGG from timm's tensors, whose names give its depth."""

from collections.abc import Mapping

import deepxplore as dx
from deepxplore.toolkit import keras

from .layers import apply

layers = keras.layers


def vgg(name: str, tensors: Mapping[str, dx.Array]) -> keras.Model:
    """Its layers are those of `keras.applications`, so that it has the paper's neurons."""
    places = [at for at in range(40) if f"features.{at}.weight" in tensors]
    values = inputs = keras.Input((224, 224, 3))
    block, number = 1, 1
    for at in places:
        kernel = tensors[f"features.{at}.weight"].transpose(2, 3, 1, 0)
        options = {"kernel_initializer": "zeros", "name": f"block{block}_conv{number}"}
        layer = layers.Conv2D(kernel.shape[3], 3, padding="same", activation="relu", **options)
        values, number = apply(layer, values, kernel, tensors[f"features.{at}.bias"]), number + 1
        if at + 2 not in places:  # A ReLU follows each convolution, and here a pooling too.
            values = layers.MaxPooling2D(name=f"block{block}_pool")(values)
            block, number = block + 1, 1
    values = layers.Flatten(name="flatten")(values)
    for title, path in (
        ("fc1", "pre_logits.fc1"),
        ("fc2", "pre_logits.fc2"),
        ("predictions", "head.fc"),
    ):
        kernel = tensors[f"{path}.weight"]
        kernel = (
            kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel)) if kernel.ndim == 4 else kernel.T
        )
        activation = "softmax" if title == "predictions" else "relu"
        layer = layers.Dense(kernel.shape[1], activation, kernel_initializer="zeros", name=title)
        values = apply(layer, values, kernel, tensors[f"{path}.bias"])
    return keras.Model(inputs, values, name=name)
