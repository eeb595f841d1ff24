"""Profiling 60,000 digits and measuring 10,000 on LeNet-5, each tool in a process of its own.

dnn-tip works on arrays, so it gets the same channel means from our model wrapper, in batches of
500: its KMNC would need 2.7 GB for the whole set at once. It has no TKNP.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import deepxplore as dx
from samples.peer_criteria import peer_criteria

from .common import Row, Setup, measure_process


def ours(model: dx.Model, training: dx.Seeds, test: dx.Seeds) -> tuple[float, list[int]]:
    profile = dx.profile(model, training)
    began = time.perf_counter()
    criteria = [
        dx.KMNC(profile),
        dx.NBC(profile),
        dx.SNAC(profile),
        dx.TKNC(),
        dx.NeuronCoverage(),
        dx.TKNP(),
    ]
    results = dx.coverage(model, test, criteria)
    return time.perf_counter() - began, [result.covered for result in results[:4]]


def peer(model: dx.Model, training: dx.Seeds, test: dx.Seeds) -> tuple[float, list[int]]:
    values = np.concatenate([model.neurons.measure(batch)[1] for batch in training.batches(512)])
    criteria = peer_criteria(values.min(axis=0), values.max(axis=0), values.std(axis=0), 1000, 0, 1)
    began, ends = time.perf_counter(), np.cumsum(list(model.neurons.layers().values()))[:-1]
    covered: list[Any] = [False] * len(criteria)
    for batch in test.batches(500):
        layers = np.split(model.neurons.measure(batch)[1], ends, axis=1)
        covered = [
            old | own(layers)[1].any(axis=0) for old, own in zip(covered, criteria, strict=True)
        ]
    return time.perf_counter() - began, [int(hits.sum()) for hits in covered]


def run(setup: Setup) -> list[Row]:
    rows, weights = [], setup.weights and str(Path(setup.weights).resolve())
    for tool, label in (("ours", "ours, six criteria"), ("peer", "dnn-tip, four criteria")):
        command = ["-m", __name__, json.dumps([tool, weights, setup.quick])]
        _, memory, outputs = zip(
            *(measure_process(command) for _ in range(setup.repeats)), strict=True
        )
        total, measuring, covered = zip(*map(json.loads, outputs), strict=True)
        rows.append(
            {
                "tool": label,
                "seconds with profiling": list(total),
                "seconds measuring": list(measuring),
                "peak MB": list(memory),
                "KMNC, NBC, SNAC, TKNC": ", ".join(map(str, covered[0])),
            }
        )
    return rows


def _main(tool: str, weights: str | None, quick: bool) -> None:
    dataset = dx.load_dataset("mnist")
    data, test, model = dataset.find_data(), dataset.seeds(), dataset.models(weights)[2]
    training = (dataset.training_inputs(data) if data else None) or test
    if quick:
        training, test = training.select(range(0, 5000, 10)), test.select(range(5, 5000, 50))
    began = time.perf_counter()
    measured = (ours if tool == "ours" else peer)(model, training, test)
    print(json.dumps([time.perf_counter() - began, *measured]))


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
