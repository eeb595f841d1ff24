"""Steps that several experiments take."""

from typing import Any

import numpy as np

import deepxplore as dx

from .lab import Lab, everything, like

# Any finding covers something, and in a batch this small it is judged at once.
UNTIL_FIRST_FINDING: dict[str, Any] = {"coverage_goal": 1e-9, "batch_size": 8}
ARM_NAMES = {"deepxplore": "findings", "adversarial": "FGSM", "random": "random"}


def fgsm(model: dx.Model, seeds: dx.Seeds, strength: float = 0.1) -> dx.Array:
    """One sign step of `strength` times the range away from the model's own answer, kept valid.

    Table columns move by a standard deviation, and binary features switch with that probability.
    """
    space, inputs = seeds.space, everything(seeds)
    scores = model.scores(inputs)
    oracle = dx.Steering() if model.spec.output == "regression" else dx.Labels()
    objective = dx.Objective(-oracle.support(scores[None]), oracle.link)
    direction = np.sign(model.gradients.of(inputs, objective).gradient)
    size = space.scale if space.has_columns else strength * (space.high - space.low)
    if space.kind == "sparse":
        size = np.random.default_rng(0).random(inputs.shape) < strength
    moved = space.snap(inputs, inputs + size * direction)
    return np.clip(moved, np.minimum(space.low, inputs), np.maximum(space.high, inputs))


def percent(coverage: dx.Coverage) -> float:
    return 100 * (coverage.fraction or 0)


def covered(
    lab: Lab, name: str, model: dx.Model, inputs: dx.Array, criterion: dx.Criterion
) -> float:
    """In per cent. The inputs need not be valid."""
    return (
        percent(dx.coverage(model, like(lab.seeds(name), inputs), criterion)) if len(inputs) else 0
    )


def main_run(lab: Lab, name: str, target: int = 0) -> dx.Run:
    """A run of Table 2, whose findings other experiments use too."""
    count = 50 if lab.cut_down(name) else lab.size(300 if name == "driving" else 2000, 60, 20)
    pushed = None if lab.cut_down(name) else target
    return lab.search(name, f"target-{pushed}", count, method=lab.paper_method(name, target=pushed))
