"""Networks of two, three and four hidden layers, with the scaler inside."""

from collections.abc import Callable
from functools import partial

import numpy as np

from deepxplore.toolkit import keras

from .features import Statistics

layers = keras.layers


def detector(statistics: Statistics, depth: int) -> keras.Model:
    inputs = keras.Input((len(statistics.names),))
    variance = np.square(statistics.deviation)
    values = layers.Normalization(mean=statistics.mean, variance=variance, name="scaler")(inputs)
    for number in range(1, depth + 1):
        values = layers.Dense(200, "relu", name=f"fc{number}")(values)
    values = layers.Dense(2, name="before_softmax")(values)
    outputs = layers.Activation("softmax", name="predictions")(values)
    return keras.Model(inputs, outputs, name=f"PDF-{depth - 1}")


def builders(statistics: Statistics) -> list[Callable[[], keras.Model]]:
    return [partial(detector, statistics, depth) for depth in (2, 3, 4)]
