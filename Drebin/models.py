"""Three networks of two hidden layers, after Grosse et al."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import tensorflow as tf
from keras import layers

UNITS = ((200, 200), (50, 50), (200, 10))
_WIDE = 10_000


class SparseDense(layers.Dense):
    """A Dense layer that multiplies only an input's non-zero features, for inference.

    Its input gradient still covers every feature, since a search needs the absent ones.
    """

    def call(self, inputs: Any) -> Any:
        kernel = tf.stop_gradient(self.kernel)

        def multiply(rows: Any) -> tuple[Any, Callable[[Any], Any]]:
            product = tf.sparse.sparse_dense_matmul(tf.sparse.from_dense(rows), kernel)
            return product, lambda upstream: tf.matmul(upstream, kernel, transpose_b=True)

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
    kind = SparseDense if width > _WIDE else layers.Dense
    fc1 = kind(first, "relu", kernel_initializer="zeros", name="fc1")
    return keras.Sequential([keras.Input((width,)), fc1, *head(second)], name=f"Drebin-{number}")


def builders(width: int) -> list[Callable[[], keras.Model]]:
    return [partial(detector, width, number) for number in (1, 2, 3)]
