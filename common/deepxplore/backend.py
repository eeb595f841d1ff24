"""TensorFlow and Keras, imported without their log noise. Importing this takes seconds."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .errors import InputError


@contextmanager
def native_logs_muted() -> Iterator[None]:
    """Drop what native code writes to stderr before any log level applies."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3":
        yield
        return
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(os.devnull, "w") as sink:  # noqa: PTH123
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        sys.stderr.flush()
        os.dup2(saved, 2)
        os.close(saved)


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

__all__ = ["GPUS", "keras", "native_logs_muted", "tf"]
