"""A Keras ViT-Base/16 from the tensors of Hugging Face Transformers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import deepxplore as dx
from deepxplore.toolkit import keras

from .layers import apply

layers, ops = keras.layers, keras.ops

_WIDTH, _HEADS, _DEPTH, _PATCH, _GRID = 768, 12, 12, 16, 14


def _attend(query: Any, key: Any, value: Any) -> Any:
    def heads(values: Any) -> Any:
        split = ops.reshape(values, (-1, values.shape[1], _HEADS, _WIDTH // _HEADS))
        return ops.transpose(split, (0, 2, 1, 3))

    scaled = heads(query) * (_WIDTH // _HEADS) ** -0.5
    weights = ops.softmax(ops.matmul(scaled, ops.transpose(heads(key), (0, 1, 3, 2))))
    mixed = ops.transpose(ops.matmul(weights, heads(value)), (0, 2, 1, 3))
    return ops.reshape(mixed, (-1, query.shape[1], _WIDTH))


class _Tokens(keras.layers.Layer):
    """Puts the class token ahead of the patches, and adds the position embeddings."""

    def build(self, input_shape: Any) -> None:
        self.offsets = self.add_weight(shape=(1 + _GRID**2, _WIDTH), initializer="zeros")

    def call(self, patches: Any) -> Any:
        return ops.pad(patches, ((0, 0), (1, 0), (0, 0))) + self.offsets


def vit(name: str, tensors: Mapping[str, dx.Array]) -> keras.Model:
    def dense(values: Any, path: str, activation: str | None = None) -> Any:
        kernel = tensors[f"{path}.weight"].T
        layer = layers.Dense(
            kernel.shape[1], activation, kernel_initializer="zeros", name=_short(path)
        )
        return apply(layer, values, kernel, tensors[f"{path}.bias"])

    def normalise(values: Any, path: str) -> Any:
        layer = layers.LayerNormalization(epsilon=1e-12, name=_short(path))
        return apply(layer, values, tensors[f"{path}.weight"], tensors[f"{path}.bias"])

    inputs = keras.Input((224, 224, 3))
    # Cutting out patches for a Dense layer equals the strided convolution, and is faster backwards.
    cut = ops.reshape(inputs, (-1, _GRID, _PATCH, _GRID, _PATCH * 3))
    patches = ops.reshape(ops.transpose(cut, (0, 1, 3, 2, 4)), (-1, _GRID**2, _PATCH**2 * 3))
    projection = "vit.embeddings.patch_embeddings.projection"
    kernel = tensors[f"{projection}.weight"].transpose(2, 3, 1, 0).reshape(-1, _WIDTH)
    embed = layers.Dense(_WIDTH, kernel_initializer="zeros", name="patches")
    values = apply(embed, patches, kernel, tensors[f"{projection}.bias"])
    offsets = np.array(tensors["vit.embeddings.position_embeddings"][0])
    offsets[0] += tensors["vit.embeddings.cls_token"][0, 0]
    values = apply(_Tokens(name="tokens"), values, offsets)

    for index in range(_DEPTH):
        path = f"vit.encoder.layer.{index}"
        normal = normalise(values, f"{path}.layernorm_before")
        parts = [
            dense(normal, f"{path}.attention.attention.{p}") for p in ("query", "key", "value")
        ]
        values = values + dense(_attend(*parts), f"{path}.attention.output.dense")
        hidden = dense(
            normalise(values, f"{path}.layernorm_after"), f"{path}.intermediate.dense", "gelu"
        )
        values = values + dense(hidden, f"{path}.output.dense")
    return keras.Model(
        inputs, dense(normalise(values[:, 0], "vit.layernorm"), "classifier"), name=name
    )


def _short(path: str) -> str:
    return (
        path.removeprefix("vit.")
        .removeprefix("encoder.")
        .replace("attention.attention", "attention")
    )
