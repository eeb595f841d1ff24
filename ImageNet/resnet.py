"""A Keras ResNet from timm's tensors, whose names give its depth and kind of block."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

import deepxplore as dx
from deepxplore.toolkit import keras

from .layers import apply

layers = keras.layers
_SHORT = {"convolution": "conv", "normalization": "bn"}
_TRANSFORMERS_NAMES = {
    r"resnet\.embedder\.embedder\.(\w+)": lambda m: f"{_SHORT[m[1]]}1",
    r"resnet\.encoder\.stages\.(\d)\.layers": lambda m: f"layer{int(m[1]) + 1}",
    r"layer\.(\d)\.(\w+)": lambda m: f"{_SHORT[m[2]]}{int(m[1]) + 1}",
    r"shortcut\.(\w+)": lambda m: f"downsample.{int(m[1] == 'normalization')}",
    r"classifier\.1": lambda m: "fc",
}


def in_timms_names(tensors: Mapping[str, dx.Array]) -> dict[str, dx.Array]:
    """From those of Transformers."""
    named = dict(tensors)
    for pattern, new in _TRANSFORMERS_NAMES.items():
        named = {re.sub(pattern, new, name): values for name, values in named.items()}
    return named


def resnet(name: str, tensors: Mapping[str, dx.Array], *, folded: bool = True) -> keras.Model:
    """Unless it is `folded`, each step is a layer, and so counts for coverage as in the paper."""

    def convolve(values: Any, conv: str, norm: str, stride: int = 1, relu: bool = True) -> Any:
        kernel = tensors[f"{conv}.weight"].transpose(2, 3, 1, 0)
        gain = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
        bias = tensors[f"{norm}.bias"] - gain * tensors[f"{norm}.running_mean"]
        size, filters = kernel.shape[0], kernel.shape[3]
        if stride > 1 and size > 1:  # Keras pads a strided convolution unevenly; PyTorch does not.
            values = layers.ZeroPadding2D(size // 2, name=f"{conv}.pad")(values)
        layer = layers.Conv2D(
            filters,
            size,
            stride,
            "valid" if stride > 1 else "same",
            activation="relu" if relu and folded else None,
            kernel_initializer="zeros",
            name=conv,
        )
        if folded:  # This is exact at inference.
            return apply(layer, values, kernel * gain, bias)
        parts = ("weight", "bias", "running_mean", "running_var")
        values = apply(
            layers.BatchNormalization(epsilon=1e-5, name=norm),
            apply(layer, values, kernel, 0 * bias),
            *(tensors[f"{norm}.{part}"] for part in parts),
        )
        return layers.ReLU(name=f"{conv}.relu")(values) if relu else values

    def block(values: Any, path: str, stride: int) -> Any:
        strides = (1, stride, 1) if f"{path}.conv3.weight" in tensors else (stride, 1)
        shortcut = values
        if f"{path}.downsample.0.weight" in tensors:
            shortcut = convolve(
                values, f"{path}.downsample.0", f"{path}.downsample.1", stride, False
            )
        for number, step in enumerate(strides, 1):
            values = convolve(
                values, f"{path}.conv{number}", f"{path}.bn{number}", step, number < len(strides)
            )
        total = values + shortcut if folded else layers.Add(name=f"{path}.add")([values, shortcut])
        return layers.ReLU(name=f"{path}.out")(total)

    inputs = keras.Input((224, 224, 3))
    values = layers.ZeroPadding2D(1, name="pool.pad")(convolve(inputs, "conv1", "bn1", 2))
    values = layers.MaxPooling2D(3, 2, name="pool")(values)
    for stage in range(1, 5):
        index = 0
        while f"layer{stage}.{index}.conv1.weight" in tensors:
            values = block(values, f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1)
            index += 1
    classifier = layers.Dense(1000, kernel_initializer="zeros", name="fc")
    outputs = classifier(layers.GlobalAveragePooling2D(name="average")(values))
    classifier.set_weights([tensors["fc.weight"].T, tensors["fc.bias"]])
    return keras.Model(inputs, outputs, name=name)
