"""A model that gives NaN in one corner of its inputs, and seeds far from that corner."""

from typing import Any

import numpy as np

import deepxplore as dx

FEATURES = 24


def model_with_planted_nan() -> Any:
    """Takes the logarithm of a sum that only nearly all features together drive to zero."""
    import keras

    inputs, weigh = keras.Input((FEATURES,)), keras.layers.Dense(1)
    model = keras.Model(inputs, keras.ops.log(weigh(inputs)))
    weigh.set_weights([np.resize([1.0, -1.0], (FEATURES, 1)), np.array([0.42 * FEATURES])])
    return model


def nan_seeds(count: int) -> dx.Array:
    return np.random.default_rng(0).integers(256, size=(count, FEATURES)) / 255
