"""Trains the three detectors on lists of features.

The first layer is trained as a sum of embeddings with plain SGD, so a step touches only the rows
of the features in its batch, and not all 109 million weights of the full set. Only
TensorFlow has such sparse steps.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import deepxplore as dx
from deepxplore import toolkit
from deepxplore.toolkit import keras

from .data import is_held_out, read_corpus
from .models import UNITS, detector, head
from .vocabulary import BENIGN, MALWARE, Vocabulary

layers = keras.layers

_BATCH = 64
_STEPS = 4000
_BACKEND = keras.config.backend()

if _BACKEND == "tensorflow":
    import tensorflow as tf


class _FeatureSum(keras.layers.Layer):
    """A Dense layer with ReLU, on indices padded with -1."""

    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        start = keras.initializers.RandomNormal(stddev=math.sqrt(2 / (width + units)))
        self.kernel = self.add_weight(shape=(width, units), initializer=start)
        self.bias = self.add_weight(shape=(units,), initializer="zeros")

    def call(self, indices: Any) -> Any:
        # Gathered from the variable itself: reading it as a tensor would copy it at every step.
        gather = tf.gather if _BACKEND == "tensorflow" else keras.ops.take
        rows = gather(self.kernel.value, keras.ops.maximum(indices, 0), axis=0)
        present = keras.ops.cast(indices >= 0, "float32")[..., None]
        return keras.ops.relu(keras.ops.sum(rows * present, axis=1) + self.bias)


def _padded(apps: Sequence[dx.Array]) -> dx.Array:
    longest = max(1, *map(len, apps))
    if _BACKEND == "jax":  # It compiles each shape afresh.
        longest = 2 ** math.ceil(math.log2(longest))
    indices = np.full((len(apps), longest), -1, np.int32)
    for row, app in zip(indices, apps, strict=True):
        row[: len(app)] = app
    return indices


def _fit(
    network: keras.Model, apps: list[dx.Array], labels: dx.Array, epochs: int, seed: int
) -> None:
    rng, steps = np.random.default_rng(seed), math.ceil(len(apps) / _BATCH)

    def batches() -> Iterator[tuple[dx.Array, dx.Array]]:
        while True:
            for rows in np.array_split(rng.permutation(len(apps)), steps):
                yield _padded([apps[row] for row in rows]), np.eye(2)[labels[rows]]

    # Without smoothing, the coverage term drowns the gradient of the saturated probabilities.
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=0.2)
    rate = keras.optimizers.schedules.CosineDecay(0.3, epochs * steps)
    network.compile(keras.optimizers.SGD(rate), loss, jit_compile=_BACKEND == "jax")
    dataset = batches()
    if _BACKEND == "tensorflow":
        signature = (tf.TensorSpec((None, None), tf.int32), tf.TensorSpec((None, 2), tf.float32))
        dataset = tf.data.Dataset.from_generator(batches, output_signature=signature)
    network.fit(dataset, epochs=epochs, steps_per_epoch=steps, shuffle=False, verbose=2)


def train(data: Path, out: Path, seed: int, epochs: int | None) -> dict[str, Any]:
    corpus = read_corpus(data)
    if not corpus.manifest:
        raise dx.InputError(
            f"{data} does not say which features come from the manifest. Give a folder that also "
            "holds dataset-features-categories.csv, as `deepxplore fetch drebin` makes."
        )
    keys, width = corpus.keys(), len(corpus.features)
    held_out = is_held_out(keys)
    training, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    if not len(test) or set(corpus.labels[training]) != {MALWARE, BENIGN}:
        raise dx.InputError(f"{data} has too few apps of both classes to train and test. Add more.")
    apps, labels = [corpus.apps[row] for row in training], corpus.labels[training]
    frequencies = []
    for label in (MALWARE, BENIGN):
        labelled = [app for app, other in zip(apps, labels, strict=True) if other == label]
        counts = np.bincount(np.concatenate(labelled), minlength=width)
        frequencies.append(np.round(counts / len(labelled), 4).tolist())
    Vocabulary(corpus.features, corpus.manifest, frequencies).save(out)

    distinct = list({keys[row]: at for at, row in enumerate(test.tolist())}.values())
    measured: dict[str, Any] = {
        "training_apps": len(training),
        "test_apps": len(test),
        "features": width,
    }
    for number, (first, second) in enumerate(UNITS, 1):
        keras.utils.set_random_seed(seed + number)
        indices = keras.Input((None,), dtype="int32")
        sparse = keras.Sequential([indices, _FeatureSum(width, first), *head(second)])
        _fit(
            sparse,
            apps,
            labels,
            epochs or math.ceil(min(15, _STEPS * _BATCH / len(apps))),
            seed + number,
        )
        chunks = np.array_split(test, math.ceil(len(test) / 256))
        outputs = [sparse(_padded([corpus.apps[row] for row in rows])) for rows in chunks]
        scores = np.concatenate([*map(keras.ops.convert_to_numpy, outputs)])
        right = scores.argmax(axis=1) == corpus.labels[test]
        network = detector(width, number)
        network.set_weights(sparse.get_weights())
        measured[network.name] = {
            "test_accuracy": float(right.mean()),
            "on_distinct_rows": float(right[distinct].mean()),
        }
        toolkit.save_network(network, out, number)
    return measured
