"""Functions that compute with JAX, jitted or plain."""

import copy
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...core.devices import Device
from ...core.errors import brief, log
from ...core.tolerances import FLOAT_ERROR, close
from .activations import split, with_layers
from .base import Adapter, Loading, Pass, call_with, named_tensors
from .function import Function


class JaxFunction(Function):
    batch_independent = True

    def __init__(self, source: Any, loading: Loading) -> None:
        from .engines.jax import Jax

        super().__init__(source, loading)
        self.engine: Jax = Jax()

    @staticmethod
    def recognises(source: Any) -> bool:
        """Only a jitted function shows what it is without a call. See `traced` for the others."""
        return "jax" in sys.modules and isinstance(source, sys.modules["jax"].stages.Wrapped)

    def settled(self, example: Callable[[], Any]) -> Adapter:
        return self

    def run(self, batch: Any) -> Pass:
        from .engines.jax import Trace

        names: list[list[str]] = []

        def call(inputs: Any) -> list[list[Any]]:
            """In lists, since JAX would sort the keys of a dict."""
            parts = [*map(named_tensors, split(call_with(self.source, inputs)))]
            names.extend(map(list, parts))
            return [[*part.values()] for part in parts]

        trace = Trace()
        tensors = trace.call(call, batch)
        outputs, activations = (
            dict(zip(*part, strict=True)) for part in zip(names, tensors, strict=True)
        )
        result = Pass(outputs, trace.last_activation)
        return with_layers(result, activations, batch, self.loading.exclude_layers)

    def check_tracing(self, batch: Any) -> None:
        """Tracing freezes whatever Python does, such as drawing noise or counting calls."""
        import jax

        with self.engine.running():
            expected = super().run(batch).outputs
            outputs = jax.jit(lambda inputs: self.run(inputs).outputs)(batch)
        for name, values in expected.items():
            if not close(np.asarray(outputs[name], np.float32), values, FLOAT_ERROR):
                raise ValueError("it then gives other outputs")

    def recipe(self) -> Callable[[], Adapter]:
        return partial(JaxFunction, self.source, self.loading)


def traced(plain: Function, batch: Any, device: str | Device) -> Adapter:
    """The adapter for a plain function: JAX's, if it gives JAX's arrays and can be traced."""
    outputs = named_tensors(call_with(plain.source, copy.deepcopy(batch))).values()
    jax = sys.modules.get("jax")
    if jax is None or not any(isinstance(output, jax.Array) for output in outputs):
        return plain
    adapter = JaxFunction(plain.source, plain.loading)
    adapter._hash = plain.fingerprint()  # From before its first call.
    adapter.place(device)
    try:
        adapter.check_tracing(batch)
    except Exception as error:
        log.warning("JAX cannot trace %s (%s), so it gives no gradients.", plain.name, brief(error))
        return plain
    return adapter
