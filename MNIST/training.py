"""Trains the three LeNets on the 60,000 training digits."""

import math
from pathlib import Path
from typing import Any

import keras
import numpy as np

from deepxplore import toolkit

from .data import read_labelled
from .models import BUILDERS

_BATCH = 128


def train(data: Path, out: Path, seed: int, epochs: int) -> dict[str, Any]:
    images, labels = read_labelled(data, "train")
    test_images, test_labels = read_labelled(data, "test")
    measured = {}
    for number, build in enumerate(BUILDERS, 1):
        keras.utils.set_random_seed(seed + number)
        network = build()
        rate = keras.optimizers.schedules.CosineDecay(
            3e-3, epochs * math.ceil(len(images) / _BATCH)
        )
        network.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
        network.fit(images / np.float32(255), labels, _BATCH, epochs, verbose=2)
        answers = network.predict(test_images / np.float32(255), 500, verbose=0).argmax(axis=1)
        measured[network.name] = {"test_accuracy": float(np.mean(answers == test_labels))}
        toolkit.save_network(network, out, number)
    return measured
