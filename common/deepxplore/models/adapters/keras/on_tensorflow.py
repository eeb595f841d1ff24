"""Keras on TensorFlow, whose graph shows where each tensor comes from."""

from collections.abc import Callable
from typing import Any

from ..engines import tensorflow
from ..engines.tensorflow import TensorFlow, tf


def engine(network: Any) -> TensorFlow:
    return TensorFlow()


class Watch:
    source = staticmethod(tensorflow.source)
    last_activation = staticmethod(tensorflow.last_activation)
    is_tensor = staticmethod(tf.is_symbolic_tensor)

    def __init__(self, network: Any, engine: TensorFlow) -> None:
        pass

    def call(self, function: Callable[[Any], Any], batch: Any) -> Any:
        self._graph = tf.nest.flatten(batch)[0].graph
        return function(batch)

    def is_nested(self, tensor: Any) -> bool:
        return tensor.graph is not self._graph
