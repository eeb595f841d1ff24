"""Three networks of two hidden layers, after Grosse et al."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from deepxplore.toolkit import keras

layers = keras.layers

UNITS = ((200, 200), (50, 50), (200, 10))
_STEERED = 10_000


class SparseDense(keras.layers.Dense):
    """A Dense layer that multiplies only an input's non-zero features, for inference.

    Its input gradient covers absent features too, since a search needs those. But it is computed
    only for the features with the largest weights: the rare rest keep their tiny initial weights,
    would never be the most useful, and would cost half a billion operations per input.
    On other back ends than TensorFlow, it is a plain Dense layer.
    """

    def call(self, inputs: Any) -> Any:
        if keras.config.backend() != "tensorflow":
            return super().call(inputs)
        import tensorflow as tf

        kernel, width = tf.stop_gradient(self.kernel), self.kernel.shape[0]
        with tf.init_scope():  # Once per trace, not once per step.
            weights = np.asarray(tf.convert_to_tensor(self.kernel))
            strongest = np.sort(np.argsort(np.einsum("ij,ij->i", weights, weights))[-_STEERED:])
            rows, where = tf.constant(weights[strongest]), tf.constant(strongest)
        del weights

        def backwards(upstream: Any) -> Any:
            slopes = tf.matmul(upstream, rows, transpose_b=True)
            count = tf.shape(slopes, tf.int64)[0]
            places = tf.range(count)[:, None] * width + where
            dense = tf.scatter_nd(places[..., None], slopes, [count * width])
            return tf.reshape(dense, (-1, width))

        def multiply(batch: Any) -> tuple[Any, Callable[[Any], Any]]:
            return tf.sparse.sparse_dense_matmul(tf.sparse.from_dense(batch), kernel), backwards

        product = tf.custom_gradient(multiply)(inputs)
        return self.activation(tf.ensure_shape(product, (None, self.units)) + self.bias)


def head(units: int) -> list[Any]:
    """The layers after the first."""
    return [
        layers.Dense(units, "relu", name="fc2"),
        layers.Dense(2, name="before_softmax"),
        layers.Activation("softmax", name="predictions"),
    ]


def detector(width: int, number: int) -> keras.Model:
    """The network without its weights, which `training` or a file supplies."""
    first, second = UNITS[number - 1]
    kind = SparseDense if width > _STEERED else layers.Dense
    fc1 = kind(first, "relu", kernel_initializer="zeros", name="fc1")
    return keras.Sequential([keras.Input((width,)), fc1, *head(second)], name=f"Drebin-{number}")


def builders(width: int) -> list[Callable[[], keras.Model]]:
    return [partial(detector, width, number) for number in (1, 2, 3)]
