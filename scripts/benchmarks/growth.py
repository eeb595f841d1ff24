"""Whole runs at one size and at ten times that size, each in a process of its own.

The models are small random networks in NumPy or Keras, so that our own costs show. Memory is what
the run adds to the peak of a process that has already built its models.
"""

import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import deepxplore as dx

from .common import Row, Setup, measure_process

SIZES = {"columns": 2000, "models": 2, "classes": 1000, "output size": 1600}
Case = tuple[list[Any], Any, dict[str, Any]]


def _dense(inputs: int, outputs: int, count: int, activation: str | None) -> list[Any]:
    """Networks that are near copies of each other."""
    from deepxplore.toolkit import keras

    rng, networks = np.random.default_rng(0), []
    shared = [
        rng.normal(0, 1 / np.sqrt(rows), (rows, own)) for rows, own in ((inputs, 32), (32, outputs))
    ]
    for _ in range(count):
        hidden = keras.layers.Dense(32, "relu", use_bias=False)
        head = keras.layers.Dense(outputs, activation, use_bias=False)
        networks.append(keras.Sequential([keras.Input((inputs,)), hidden, head]))
        networks[-1].set_weights([own * rng.normal(1, 0.01, own.shape) for own in shared])
    return networks


def _rows(count: int, columns: int) -> dx.Array:
    return np.random.default_rng(1).normal(size=(count, columns)).round(3)


def _columns(size: int) -> Case:
    path = Path("rows.csv")
    header = ",".join(f"c{column}" for column in range(size))
    np.savetxt(path, _rows(8, size), "%g", ",", header=header, comments="")
    weights = np.random.default_rng(0).normal(size=(size, 2)) / np.sqrt(size)
    models = [lambda rows: rows @ weights, lambda rows: rows @ weights + [0, 0.5]]
    return models, path, {"output": "logits"}


CASES: dict[str, Callable[[int], Case]] = {
    "columns": _columns,
    "models": lambda size: (_dense(16, 1000, size, "softmax"), _rows(200, 16), {}),
    "classes": lambda size: (_dense(16, size, 2, "softmax"), _rows(200, 16), {}),
    "output size": lambda size: (
        _dense(16, size, 2, None),
        _rows(200, 16),
        {"output": "regression", "tolerance": 0.04},
    ),
}


def _peak_megabytes() -> float:
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def _measure(what: str, size: int) -> Row:
    models, seeds, options = CASES[what](size)
    before, began = _peak_megabytes(), time.perf_counter()
    result = dx.explore(models, seeds, **options)
    seconds, stored = time.perf_counter() - began, result.folder.rglob("*.*")
    return {
        "findings": result.counts["found"],
        "seconds": seconds,
        "added MB": _peak_megabytes() - before,
        "MB on disk": sum(path.stat().st_size for path in stored) / 2**20,
    }


def run(setup: Setup) -> list[Row]:
    return [
        {"what": what, "size": size, **json.loads(measure_process(["-m", __name__, what, size])[2])}
        for what, base in SIZES.items()
        for size in (setup.size(base), 10 * setup.size(base))
    ]


if __name__ == "__main__":
    import contextlib

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        print(json.dumps(_measure(sys.argv[1], int(sys.argv[2]))))
