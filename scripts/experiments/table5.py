"""2,000 MNIST seeds at t = 0.25, with λ2 = 0 and 1. We take the three experiments to be the three
target models. Diversity is the mean L1 distance from the seed, on pixels in [0, 1]; coverage is
that of the findings, averaged over the models."""

from typing import Any

import numpy as np

import deepxplore as dx

from .lab import Lab, outline
from .section import PUBLISHED, Section, listing
from .shared import covered

TITLE = "Table 5: diversity"
DATASETS = ("mnist",)
BOTH_PROTOCOLS = True
WHY = """The coverage term does make the inputs more diverse, and raises coverage. It does not cost
findings here, but adds them: a neuron that is drawn at random can push a seed out of its back and
forth."""
_KEYS = {
    "l1_diversity": ("raises diversity", 1),
    "coverage_pct": ("raises coverage", 1),
    "differences": ("lowers the count", -1),
}


def _one(lab: Lab, target: int, weight: int) -> Any:
    method = lab.paper_method("mnist", target=target, lambda2=weight)
    run = lab.search(
        "mnist",
        f"diversity-{target}-{weight}",
        lab.size(2000, 60, 10),
        method=method,
        criterion=dx.NeuronCoverage(0.25),
    )
    made, criterion = lab.generated("mnist", run), dx.NeuronCoverage(0.25)
    distances = np.abs(made.inputs - made.seeds).sum(axis=(1, 2, 3)) / 255
    return {
        **outline(run),
        "l1_diversity": distances.mean() if len(distances) else 0,
        "coverage_pct": np.mean(
            [covered(lab, "mnist", m, made.inputs, criterion) for m in lab.models("mnist")]
        ),
        "differences": len(distances),
    }


def measure(lab: Lab, name: str) -> Any:
    return [
        {f"lambda2_{weight}": _one(lab, target, weight) for weight in (0, 1)} for target in range(3)
    ]


def show(numbers: Any, section: Section) -> None:
    both, rows = (PUBLISHED["table5"]["experiments"], numbers["mnist"]), []
    for key, (effect, sign) in _KEYS.items():
        theirs, ours = (
            [e["lambda2_1"][key] - e["lambda2_0"][key] for e in source] for source in both
        )
        checks = [sign * change > 0 for change in ours]
        section.claim(
            f"Table 5: the coverage term {effect}",
            listing(theirs, "{:+.1f}"),
            listing(ours, "{:+.1f}"),
            checks,
        )
    for at in range(3):
        for weight in (0, 1):
            cells = [
                f"{source[at][f'lambda2_{weight}'][key]:.4g}" for key in _KEYS for source in both
            ]
            rows.append([at + 1, weight, *cells])
    section.table(
        [
            "Experiment",
            "λ2",
            "Their diversity",
            "Ours",
            "Their coverage %",
            "Ours",
            "Their count",
            "Ours",
        ],
        rows,
    )
