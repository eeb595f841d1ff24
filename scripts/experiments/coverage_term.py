"""Not in the paper. Each search gets the same 500 MNIST seeds and 50 iterations, in five repeats,
with no shrinking. Coverage is that of its first 100 findings at t = 0.25, averaged over the
models."""

from typing import Any

import numpy as np

import deepxplore as dx

from .figures import spread
from .lab import Lab, like, outline
from .section import Section
from .shared import percent

TITLE = "Does the coverage term help?"
DATASETS = ("mnist",)
WHY = """The term adds findings under lighting, but costs up to half of them under occlusion. A
confident model's probabilities have almost no gradient, so the neurons steer. The term does not
change the coverage of the findings."""


def _one(lab: Lab, key: str, seed: int, **options: Any) -> Any:
    criterion = dx.NeuronCoverage(0.25)
    run = lab.search(
        "mnist",
        f"term-{key}-{seed}",
        lab.size(500, 50, 8),
        seed=seed,
        shrink=False,
        criterion=criterion,
        **options,
    )
    found = run.inputs(run.findings[:100])
    shares = [
        percent(dx.coverage(m, like(lab.seeds("mnist"), found), criterion))
        for m in lab.models("mnist")
        if len(found)
    ]
    return {**outline(run), "found": run.counts["found"], "coverage": np.mean(shares or [0])}


def measure(lab: Lab, name: str) -> Any:
    methods: dict[str, Any] = {
        f"λ2 = {weight}": lab.paper_method(name, lambda2=weight) for weight in (0, 0.1, 1)
    }
    methods |= {"guided": dx.Guided(iterations=50), "random": dx.Random(iterations=50)}
    return {
        constraint: {
            label: [
                _one(lab, f"{constraint}-{at}", seed, constraint=constraint, method=method)
                for seed in range(lab.size(5, 2, 1))
            ]
            for at, (label, method) in enumerate(methods.items())
        }
        for constraint in ("lighting", "occlusion")
    }


def show(numbers: Any, section: Section) -> None:
    own = numbers["mnist"]
    for key, effect in (("found", "findings"), ("coverage", "points of coverage")):
        gains = {
            constraint: [
                a[key] - b[key] for a, b in zip(runs["λ2 = 0.1"], runs["λ2 = 0"], strict=True)
            ]
            for constraint, runs in own.items()
        }
        each = " and ".join(f"{spread(gain, 1)} under {name}" for name, gain in gains.items())
        answer = f"At the paper's λ2 = 0.1, a run gains {each}."
        section.answers.append((f"Does the coverage term add {effect}?", answer))
    rows = [
        [
            constraint,
            label,
            *(spread([run[key] for run in runs], 1) for key in ("found", "coverage", "seconds")),
        ]
        for constraint, methods in own.items()
        for label, runs in methods.items()
    ]
    section.table(["Constraint", "Search", "Findings", "Coverage, %", "Seconds"], rows)
