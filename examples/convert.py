"""Converts old.keras, from examples/images.py, to TFLite: once well, and once with a mistake."""

import io
from contextlib import redirect_stdout
from pathlib import Path

import keras
import tensorflow as tf


def convert(model: keras.Model, name: str) -> None:
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.target_spec.supported_types = [tf.float16]
    with redirect_stdout(io.StringIO()):
        Path(name).write_bytes(converter.convert())
    print("Wrote", name)


if __name__ == "__main__":
    model = keras.saving.load_model("old.keras")
    convert(model, "sound.tflite")
    # Frameworks store kernels in different orders, so a port can swap their rows and columns.
    kernel = model.get_layer("conv2").kernel
    kernel.assign(kernel.numpy().swapaxes(0, 1))
    convert(model, "faulty.tflite")
