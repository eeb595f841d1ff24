"""2,000 MNIST seeds at t = 0.25, with λ2 = 0 and 1. We take the three experiments to be the three
target models. Diversity is the mean L1 distance from the seed, on pixels in [0, 1]; coverage is
that of the findings, averaged over the models."""

from typing import Any

import numpy as np

import deepxplore as dx

from .figures import beside, span
from .lab import Lab, outline
from .section import PUBLISHED, Section, by_model
from .shared import covered
from .verdicts import direction

TITLE = "Table 5: what the coverage term does"
DATASETS = ("mnist",)
BOTH_PROTOCOLS = True
WHY = """The coverage term does make the inputs more diverse, and raises coverage. It does not cost
findings here, but adds them: a neuron that is drawn at random can push a seed out of its back and
forth."""
_KEYS = {
    "l1_diversity": ("raises diversity", 1),
    "coverage_pct": ("raises coverage", 1),
    "differences": ("lowers the number of findings", -1),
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
    both = PUBLISHED["table5"]["experiments"], numbers["mnist"]
    for key, (effect, sign) in _KEYS.items():
        theirs, ours = (
            [own["lambda2_1"][key] / (own["lambda2_0"][key] or 1) - 1 for own in source]
            for source in both
        )
        texts = (span(changes, "{:+.0%}") for changes in (theirs, ours))
        section.claim(f"It {effect}", *texts, [direction(sign * change) for change in ours])
    columns = [(f"lambda2_{weight}", key) for weight in (0, 1) for key in _KEYS]
    titles = ("Diversity", "Coverage, %", "Findings")
    section.table(
        ["Target model", *(f"{title}, λ2 = {weight}" for weight in (0, 1) for title in titles)],
        (
            [
                model,
                *(beside(f"{own[arm][key]:.4g}", both[0][at][arm][key]) for arm, key in columns),
            ]
            for at, model, own in by_model("mnist", both[1])
        ),
    )
