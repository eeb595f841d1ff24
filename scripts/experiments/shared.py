"""Steps that several experiments take."""

from typing import Any

import numpy as np

import deepxplore as dx
from deepxplore import toolkit

from .lab import Lab, everything

# Any finding covers something, and in a batch this small it is judged at once.
UNTIL_FIRST_FINDING: dict[str, Any] = {"coverage_goal": 1e-9, "batch_size": 8}


def fgsm(model: dx.Model, seeds: dx.Seeds, strength: float = 0.1) -> dx.Array:
    """One sign step of `strength` times the range away from the model's own answer, kept valid.

    Table columns move by a standard deviation, and binary features switch with that probability.
    """
    space, inputs = seeds.space, everything(seeds)
    scores = model.scores(inputs)
    oracle = dx.Steering() if model.output == "regression" else dx.Labels()
    objective = dx.Objective(-oracle.support(scores[None]), oracle.link)
    direction = np.sign(model.gradient(inputs, objective).gradient)
    size = space.scale if space.has_columns else strength * (space.high - space.low)
    if space.kind == "sparse":
        size = np.random.default_rng(0).random(inputs.shape) < strength
    moved = space.snap(inputs, inputs + size * direction)
    return np.clip(moved, np.minimum(space.low, inputs), np.maximum(space.high, inputs))


def train_lenet(
    digits: dx.Seeds,
    epochs: int,
    filters: tuple[int, int] = (4, 12),
    units: tuple[int, ...] = (),
    labels: dx.Array | None = None,
) -> Any:
    """A LeNet. Networks of the same shape start from the same weights."""
    import keras
    from deepxplore_datasets.mnist.models import lenet

    keras.utils.set_random_seed(0)
    network = lenet("variant", filters, units)
    labels = digits.labels if labels is None else labels
    assert labels is not None
    images = everything(digits) / 255
    toolkit.fit_classifier(
        network, (images, labels), (images[:2], labels[:2]), epochs, 3e-3, verbose=0
    )
    return network


def percent(coverage: dx.Coverage) -> float:
    return 100 * (coverage.fraction or 0)


def main_run(lab: Lab, name: str, target: int = 0) -> dx.Run:
    """A run of Table 2, whose findings other experiments use too."""
    count = 50 if lab.cut_down(name) else lab.size(2000, 60, 20)
    pushed = None if lab.cut_down(name) else target
    return lab.search(name, f"target-{pushed}", count, method=lab.paper_method(name, target=pushed))
