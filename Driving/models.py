"""Dave-orig, Dave-norminit and Dave-dropout, with the authors' layer names.

They take 100x100 images as BGR less the ImageNet means, and give an angle in radians.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from deepxplore.toolkit import keras

layers = keras.layers

OUTPUT_LAYERS = ("before_prediction", "prediction")
"""The paper's neuron counts leave these out."""


def _angle(values: Any) -> Any:
    return 2 * keras.ops.arctan(values)


def _finish(inputs: Any, values: Any, name: str) -> keras.Model:
    values = layers.Dense(1, name="before_prediction")(values)
    return keras.Model(inputs, layers.Activation(_angle, name="prediction")(values), name=name)


def dave(name: str, deviation: float | None = None) -> keras.Model:
    inputs = values = keras.Input((100, 100, 3))
    convolutions = ((24, 5, 2), (36, 5, 2), (48, 5, 2), (64, 3, 1), (64, 3, 1))
    for number, (filters, size, stride) in enumerate(convolutions, 1):
        values = layers.Conv2D(
            filters, size, stride, activation="relu", name=f"block1_conv{number}"
        )(values)
    values = layers.Flatten(name="flatten")(values)
    for number, units in enumerate((1164, 100, 50, 10), 1):
        start = (
            keras.initializers.TruncatedNormal(stddev=deviation) if deviation else "glorot_uniform"
        )
        values = layers.Dense(units, "relu", kernel_initializer=start, name=f"fc{number}")(values)
    return _finish(inputs, values, name)


def dave_dropout() -> keras.Model:
    inputs = values = keras.Input((100, 100, 3))
    for number, filters in enumerate((16, 32, 64), 1):
        values = layers.Conv2D(filters, 3, activation="relu", name=f"block1_conv{number}")(values)
        values = layers.MaxPooling2D(name=f"block1_pool{number}")(values)
    values = layers.Flatten(name="flatten")(values)
    for number, (units, rate) in enumerate(((500, 0.5), (100, 0.25), (20, 0)), 1):
        values = layers.Dense(units, "relu", name=f"fc{number}")(values)
        if rate:
            values = layers.Dropout(rate, name=f"dropout{number}")(values)
    return _finish(inputs, values, "Dave-dropout")


BUILDERS: tuple[Callable[[], keras.Model], ...] = (
    partial(dave, "Dave-orig"),
    partial(dave, "Dave-norminit", 0.1),
    dave_dropout,
)
