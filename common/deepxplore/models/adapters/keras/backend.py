"""Keras, imported without its back end's log noise. Importing this takes seconds."""

import os
import sys
from importlib import import_module
from typing import Any

from ....core.environment import KERAS_BACKENDS, keras_backends, native_logs_muted
from ....core.errors import InputError

_name = sys.modules["keras"].config.backend() if "keras" in sys.modules else keras_backends()[0]
if _name not in KERAS_BACKENDS:
    raise InputError(
        f"DeepXplore cannot run Keras on {_name}. Set KERAS_BACKEND to tensorflow, torch or jax."
    )
os.environ["KERAS_BACKEND"] = _name

with native_logs_muted():
    import keras as keras

_engines = import_module(f"..engines.{_name}", __package__)
Trace = _engines.Trace


def engine_for(network: Any) -> Any:
    if _name == "jax":
        return _engines.Jax(lambda: [variable.value for variable in network.variables])
    return _engines.Torch() if _name == "torch" else _engines.TensorFlow()
