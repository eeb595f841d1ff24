"""The training recipe of the small classifiers."""

import math
from typing import Any

import numpy as np

from ..core.arrays import Array

_BATCH = 128


def fit_classifier(
    network: Any,
    training: tuple[Array, Array],
    test: tuple[Array, Array],
    epochs: int,
    rate: float,
    smoothing: float = 0.0,
    verbose: int = 2,
) -> float:
    """Train a softmax network with Adam and a cosine decay. Returns its test accuracy."""
    from ..models.adapters.keras.backend import keras

    steps = epochs * math.ceil(len(training[0]) / _BATCH)
    optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(rate, steps))
    network.compile(optimizer, keras.losses.CategoricalCrossentropy(label_smoothing=smoothing))
    targets = keras.utils.to_categorical(training[1], network.outputs[0].shape[-1])
    network.fit(training[0], targets, _BATCH, epochs, verbose=verbose)
    return float(np.mean(network.predict(test[0], 500, verbose=0).argmax(axis=1) == test[1]))
