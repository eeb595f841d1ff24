"""Full coverage is impossible if a ReLU can never fire. Each model gets 100 test inputs, and the
concolic method then looks for any input in the whole range that fires what they left out, for 30
seconds. As in Table 8, a neuron is a channel. It is dead if all its positions are proved so."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import deepxplore as dx

from .lab import Lab
from .section import NAMES, Section, by_model

TITLE = "Why Table 8 falls short: dead neurons?"
DATASETS = ("mnist", "pdf", "drebin", "driving")
WHY = """No neuron is proved dead. Every ReLU of the MNIST, PDF and Drebin models can fire, so full
coverage is possible there, although perhaps not under the paper's constraints. The steering models
have many that we could neither fire nor rule out, because bounds over the whole range of inputs are
loose."""


def _count(lab: Lab, model: dx.Model, seeds: dx.Seeds) -> Any:
    space = seeds.space
    whole_range = dx.Linf(epsilon=float(np.max(space.high - space.low)))
    options: dict[str, Any] = {
        "constraint": whole_range,
        "time_limit": lab.size(30, 3, 0.2),
        "report": False,
    }
    with tempfile.TemporaryDirectory() as folder:
        dx.explore([model], seeds, method=dx.Concolic(using="gradient"), out=folder, **options)
        uncovered, unreachable = (
            json.loads(Path(folder, f"{name}.json").read_text())[model.name]
            for name in ("uncovered", "unreachable")
        )
    counts = dict.fromkeys(("neurons", "silent", "dead"), 0)
    for layer in (own for own in model.neurons.piecewise().layers if own.kink):
        channels = int(np.bincount(layer.sites).max())
        counts["neurons"] += channels
        for key, listed in (("silent", uncovered), ("dead", unreachable)):
            positions = np.bincount(np.array(listed.get(layer.name, []), int) % channels)
            counts[key] += int((positions == len(layer.sites) // channels).sum())
    return counts


def measure(lab: Lab, name: str) -> Any:
    seeds = lab.sample(name, lab.size(100, 20, 4))
    return [_count(lab, model, seeds) for model in lab.models(name)[: lab.size(3, 3, 1)]]


def show(numbers: Any, section: Section) -> None:
    rows = [
        [
            NAMES[name],
            model,
            own["neurons"],
            own["neurons"] - own["silent"],
            own["dead"],
            own["silent"] - own["dead"],
        ]
        for name, models in numbers.items()
        for _, model, own in by_model(name, models)
    ]
    dead, fired = (
        sum(map(test, rows)) for test in (lambda row: row[4] > 0, lambda row: row[2] == row[3])
    )
    answer = (
        f"For {dead} of {len(rows)} models it is proved impossible. In {fired}, some input fires "
        "every ReLU."
    )
    section.answers.append(("Do dead neurons rule out Table 8's full coverage?", answer))
    section.table(["Data set", "Model", "ReLU neurons", "Fired", "Proved dead", "Unknown"], rows)
