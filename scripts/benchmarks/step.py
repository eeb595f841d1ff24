"""How much of the processor one step uses."""

import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import deepxplore as dx

from .common import Row, Setup


def _multiply_adds(model: Any) -> int:
    layers = [layer for layer in model.network.layers if hasattr(layer, "kernel")]
    return sum(
        int(np.prod(layer.kernel.shape) * np.prod(layer.output.shape[1:-1])) for layer in layers
    )


def run(setup: Setup) -> list[Row]:
    def per_second(work: Callable[[], Any]) -> list[float]:
        return [
            5 / seconds for seconds in timeit.repeat(work, number=5, repeat=setup.repeats + 1)[1:]
        ]

    models, images = setup.models, setup.seeds.load(range(setup.size(512)))
    import tensorflow as tf

    objective, side = dx.Objective(np.ones((len(images), 10))), setup.size(2048)
    matrix = tf.random.normal((side, side))
    peak = [2e-9 * side**3 * rate for rate in per_second(lambda: tf.matmul(matrix, matrix).numpy())]
    rates = [
        len(images) * rate
        for rate in per_second(lambda: [m.gradients.of(images, objective) for m in models])
    ]
    # Two operations per multiply-add, once forwards and once back to the input.
    operations = 4e-9 * sum(map(_multiply_adds, models))
    share = 100 * float(np.median(rates) * operations / np.median(peak))
    return [
        {"work": f"product of two {side}x{side} matrices", "GFLOP/s": peak},
        {
            "work": "step through three LeNets",
            "GFLOP/s": [r * operations for r in rates],
            "seeds/s": rates,
            "% of peak": share,
        },
    ]
