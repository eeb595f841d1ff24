"""Keras, imported without its back end's log noise. Importing this takes seconds.

`runtime` is the back end's own module, with its `engine` and the `Watch` that `taps` describes.
"""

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

runtime: Any = import_module(f".on_{_name}", __package__)
