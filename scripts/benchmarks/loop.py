"""The batched search beside the loop that one would write first."""

import json
import os
import sys
import time
from typing import Any

import numpy as np

import deepxplore as dx

from .common import Row, Setup, measure_process, scratch_run


def plain_loop(setup: Setup, count: int) -> tuple[float, int]:
    """Algorithm 1 with lighting, a seed at a time, eagerly. Returns seeds/s and findings."""
    networks = [model.network for model in setup.models]
    import keras
    import tensorflow as tf

    probes = [
        keras.Model(n.input, [layer.output for layer in n.layers[1:] if layer.name != "flatten"])
        for n in networks
    ]
    rng, found, began = np.random.default_rng(0), 0, time.perf_counter()
    for seed in setup.seeds.load(range(count)):
        offset, label = 0.0, None
        for iteration in range(51):
            image = tf.constant(np.clip(seed + offset, 0, 255)[None], tf.float32)
            with tf.GradientTape() as tape:
                tape.watch(image)
                layers = [probe(image / 255) for probe in probes]
                labels = [int(np.argmax(outputs[-1])) for outputs in layers]
                label = labels[0] if label is None else label
                objective: Any = 0.0
                for sign, outputs in zip((-1, 1, 1), layers, strict=True):
                    layer = outputs[rng.integers(len(outputs))]
                    neuron = tf.reduce_mean(layer[..., int(rng.integers(layer.shape[-1]))])
                    objective += sign * outputs[-1][0, label] + 0.1 * neuron
            if np.ptp(image.numpy()) < np.ptp(seed) / 4:
                break
            if len(set(labels)) > 1:
                found += iteration > 0
                break
            offset += 10 * np.sign(np.mean(tape.gradient(objective, image)))
    return count / (time.perf_counter() - began), found


def run(setup: Setup) -> list[Row]:
    batched = []
    for repeat in range(setup.repeats):
        # New models each time, so that every run pays for tracing.
        models = dx.load_dataset("mnist").models(setup.weights)
        method = dx.DeepXplore(target=0)
        with scratch_run(models, setup.seeds, method=method, seed=repeat) as result:
            batched.append(result.counts["seeds"] / result.info["seconds"]["search"])
    count, weights = setup.size(20), setup.weights and os.path.abspath(setup.weights)  # noqa: PTH100
    command = ["-m", __name__, json.dumps([weights, count])]
    plain = [float(measure_process(command)[2].split()[-1]) for _ in range(setup.repeats)]
    speed_up = float(np.median(batched) / np.median(plain))
    return [
        {"loop": "plain eager", "seeds": count, "seeds/s": plain, "speed-up": 1},
        {"loop": "batched", "seeds": len(setup.seeds), "seeds/s": batched, "speed-up": speed_up},
    ]


if __name__ == "__main__":
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"  # The faster setting for single inputs.
    folder, seeds = json.loads(sys.argv[1])
    print(plain_loop(Setup(folder, 1, False), seeds)[0])
