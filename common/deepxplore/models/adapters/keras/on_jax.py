"""Keras on JAX, whose trace shows where each tensor comes from."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import get_opaque_trace_state

from ..engines.jax import Jax
from ..engines.jax_trace import Trace
from .state import unchanged


def engine(network: Any) -> Jax:
    return Jax(lambda: [own.value for own in network.variables])


class Watch:
    def __init__(self, network: Any, engine: Jax) -> None:
        self._network = network

    def call(self, function: Callable[[Any], Any], batch: Any) -> Any:
        def outermost(inputs: Any) -> Any:
            self._level = get_opaque_trace_state()
            with unchanged(self._network):
                return function(inputs)

        trace = Trace(outermost, batch)
        self.source, self.last_activation = trace.source, trace.last_activation
        return trace.result

    def is_tensor(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def is_nested(self, tensor: Any) -> bool:
        return get_opaque_trace_state() != self._level
