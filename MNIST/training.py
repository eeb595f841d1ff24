"""Trains the three LeNets on the 60,000 training digits."""

from pathlib import Path
from typing import Any

import numpy as np

from deepxplore import toolkit
from deepxplore.toolkit import keras

from .data import read_labelled
from .models import BUILDERS


def train(data: Path, out: Path, seed: int, epochs: int) -> dict[str, Any]:
    splits = (read_labelled(data, split) for split in ("train", "test"))
    training, test = ((images / np.float32(255), labels) for images, labels in splits)
    measured = {}
    for number, build in enumerate(BUILDERS, 1):
        keras.utils.set_random_seed(seed + number)
        network = build()
        accuracy = toolkit.fit_classifier(network, training, test, epochs, rate=3e-3)
        measured[network.name] = {"test_accuracy": accuracy}
        toolkit.save_network(network, out, number)
    return measured
