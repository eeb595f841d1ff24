"""Keras, imported without its back end's log noise. Importing this takes seconds."""

import os
import sys

from ....core.errors import InputError
from ..engines.tensorflow import TensorFlow

os.environ.setdefault("KERAS_BACKEND", "tensorflow")
if "keras" not in sys.modules and os.environ["KERAS_BACKEND"] != "tensorflow":
    raise InputError("DeepXplore needs Keras on TensorFlow. Set KERAS_BACKEND=tensorflow.")

import keras as keras

Engine = TensorFlow
