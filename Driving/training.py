"""Trains the three steering models against the true angles."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import deepxplore as dx
from deepxplore import toolkit
from deepxplore.toolkit import keras

from .data import labelled_split
from .models import BUILDERS

_BATCH = 32
_SHIFT = 6
# Pixels of ±128 saturate the arctangent at the start. So we train on smaller ones, and move
# the factor into the first convolution afterwards.
_INPUT_SCALE = 1 / 64


def _vary(image: dx.Array, rng: np.random.Generator) -> dx.Array:
    """Shift the frame and hide a part, so that a model cannot learn the one drive by heart."""
    padded = np.pad(image, ((_SHIFT, _SHIFT), (_SHIFT, _SHIFT), (0, 0)), "edge")
    top, left = rng.integers(2 * _SHIFT + 1, size=2)
    varied = padded[top : top + 100, left : left + 100] * rng.uniform(0.7, 1.3, 1).astype(
        np.float32
    )
    top, left = rng.integers(40), rng.integers(70)
    varied[max(0, top - 20) : top + 10, left : left + 30] = rng.uniform(0, 255)
    return np.minimum(varied, 255)


def _batches(images: dx.Array, angles: dx.Array, seed: int) -> Iterator[tuple[dx.Array, dx.Array]]:
    """Random batches without end. Bends are rare, so they are drawn more often."""
    rng, chances = np.random.default_rng(seed), 0.1 + np.abs(angles, dtype=np.float64)
    while True:
        rows, mirrored = (
            rng.choice(len(images), _BATCH, p=chances / chances.sum()),
            rng.random(_BATCH) < 0.5,
        )
        batch = np.stack([_vary(images[row], rng) for row in rows])
        batch[mirrored] = batch[mirrored, :, ::-1]
        inputs = keras.applications.vgg16.preprocess_input(batch) * _INPUT_SCALE
        yield inputs, np.where(mirrored, -angles[rows], angles[rows])


def _error(network: keras.Model, images: dx.Array, angles: dx.Array) -> float:
    predicted = dx.load_model(network, preprocess="caffe", output="regression").scores(images)
    return float(np.sqrt(np.mean(np.square(predicted[:, 0] - angles))))


def train(data: Path, out: Path, seed: int, epochs: int) -> dict[str, Any]:
    (images, angles), test = labelled_split(data)
    straight, steps = float(np.sqrt(np.mean(np.square(test[1])))), math.ceil(len(images) / _BATCH)
    measured: dict[str, Any] = {
        "training_frames": len(images),
        "held_out_frames": len(test[0]),
        "rmse_of_steering_straight": straight,
    }
    for number, build in enumerate(BUILDERS, 1):
        keras.utils.set_random_seed(seed + number)
        network = build()
        # Large first errors switch Dave-norminit's ten last units off for good, so start gently.
        last = network.get_layer("before_prediction").kernel
        last.assign(0.1 * last)
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, epochs * steps, warmup_target=4e-4, warmup_steps=steps // 2
        )
        network.compile(keras.optimizers.Adam(rate), "mse")
        batches = _batches(images, angles, seed + number)
        network.fit(batches, epochs=epochs, steps_per_epoch=steps, shuffle=False, verbose=2)
        kernel = network.get_layer("block1_conv1").kernel
        kernel.assign(kernel * _INPUT_SCALE)
        exact = _error(network, *test)
        network.set_weights([weight.astype(np.float16) for weight in network.get_weights()])
        error = _error(network, *test)
        measured[network.name] = {
            "rmse": error,
            "rmse_in_float32": exact,
            "of_straight": error / straight,
        }
        toolkit.save_network(network, out, number, half=True)
    return measured
