"""Trains the three detectors on Contagio, and tests them on VirusTotal and crawled files."""

from pathlib import Path
from typing import Any

import deepxplore as dx
from deepxplore import toolkit
from deepxplore.toolkit import keras

from .data import TEST, TRAIN, feature_names, read_rows
from .features import Statistics
from .models import builders

# Without it, probabilities round to 0 and 1, and the paper's coverage term drowns their gradient.
_SMOOTHING = 0.1


def train(data: Path, out: Path, seed: int, epochs: int) -> dict[str, Any]:
    names = feature_names(data)
    rows, test = read_rows(data, TRAIN, names), read_rows(data, TEST, names)
    if rows.labels is None or test.labels is None or set(rows.labels) != {0, 1}:
        raise dx.InputError(
            f"The tables in {data} need a class column, with both TRUE and FALSE for training. "
            "`deepxplore fetch pdf` gets them all."
        )
    statistics = Statistics.measure(names, rows.values, rows.labels)
    statistics.save(out)
    measured = {}
    for number, build in enumerate(builders(statistics), 1):
        keras.utils.set_random_seed(seed + number)
        network = build()
        accuracy = toolkit.fit_classifier(
            network,
            (rows.values, rows.labels),
            (test.values, test.labels),
            epochs,
            rate=1e-3,
            smoothing=_SMOOTHING,
        )
        measured[network.name] = {"test_accuracy": accuracy}
        toolkit.save_network(network, out, number)
    return measured
