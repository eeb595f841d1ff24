"""TensorFlow and Keras, imported without their log noise. Importing this takes seconds."""

import logging
import os
import sys

from ....core.environment import native_logs_muted
from ....core.errors import InputError

os.environ.setdefault("KERAS_BACKEND", "tensorflow")
if "keras" not in sys.modules and os.environ["KERAS_BACKEND"] != "tensorflow":
    raise InputError("DeepXplore needs Keras on TensorFlow. Set KERAS_BACKEND=tensorflow.")

with native_logs_muted():
    import keras
    import tensorflow as tf

    GPUS = tf.config.list_physical_devices("GPU")

if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3":
    tf.get_logger().setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)

__all__ = ["GPUS", "keras", "tf"]
