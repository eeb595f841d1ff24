"""LeNet-1 after ten epochs, against variants with fewer samples, more filters or more epochs. All
share the control's starting weights, order of batches and constant learning rate, so that a variant
differs in one respect only; the paper does not say how it trained its own. We chose this after a
first run, in which every change also reshuffled the batches, and the iterations showed no trend.
Mean iterations are over those of 100 seeds that give a finding within 1,000. Distance is the mean
total variation between the two models' probabilities on the test set."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np
from scipy.special import softmax

import deepxplore as dx

from .figures import beside, spread
from .lab import Lab, everything, outline
from .section import PUBLISHED, Section
from .verdicts import met

TITLE = "Table 12: similar models"
DATASETS = ("mnist",)
BOTH_PROTOCOLS = True
WHY = """Identical models give no finding, and models that differ more tend to need fewer
iterations. But the rule asks for a fall at every step, and our intervals are wide. One more filter
or five more epochs already go most of the distance, so the later steps differ little. We also need
far fewer iterations than were published, except for the filters."""
_RESPECTS = ("training_samples", "filters_per_layer", "training_epochs")


def start_of_variant(more_filters: int) -> Any:
    """An untrained LeNet-1, whose first filters are the control's."""
    import keras
    from deepxplore_datasets.mnist.models import lenet

    keras.utils.set_random_seed(0)
    control, variant = (lenet("variant", (4 + more, 12 + more)) for more in (0, more_filters))
    for shared, own in zip(control.weights, variant.weights, strict=True):
        source, values = shared.numpy(), own.numpy()
        if source.ndim == 2:  # The dense layer's rows go by position, and then by filter.
            source, values = (kernel.reshape(7 * 7, -1, 10) for kernel in (source, values))
        values[tuple(map(slice, source.shape))] = source
        own.assign(values.reshape(own.shape))
    return variant


def _train(digits: dx.Seeds, epochs: int, fewer_samples: int = 0, more_filters: int = 0) -> Any:
    return next(islice(_epochs(digits, fewer_samples, more_filters), epochs - 1, None))


def _epochs(digits: dx.Seeds, fewer_samples: int = 0, more_filters: int = 0) -> Iterator[Any]:
    """The network after each epoch."""
    network, rng = start_of_variant(more_filters), np.random.default_rng(0)
    images, labels = everything(digits) / np.float32(255), np.asarray(digits.labels)
    # Samples that are left out keep their place, with no weight, so that no batch shifts.
    weights = (np.arange(len(digits)) < len(digits) - fewer_samples).astype(np.float32)
    network.compile("adam", "sparse_categorical_crossentropy", steps_per_execution=64)
    while True:
        order = rng.permutation(len(digits))
        options = {"sample_weight": weights[order], "shuffle": False, "verbose": 0}
        network.fit(images[order], labels[order], 128, **options)
        yield network


def _distance(models: list[dx.Model], inputs: dx.Array) -> float:
    first, second = (softmax(model.scores(inputs), axis=1) for model in models)
    return float(np.abs(first - second).sum(axis=1).mean() / 2)


def measure(lab: Lab, name: str) -> Any:
    digits, epochs, numbers = lab.training_digits(), lab.size(10, 1, 1), {}
    onwards = enumerate(_epochs(digits), 1)

    def after(total: int) -> Any:
        """The control goes on training to become each variant with more epochs."""
        return next(network for done, network in onwards if done == total)

    control = lab.trained("control", partial(after, epochs))
    test = everything(lab.sample(name, lab.size(10_000, 1000, 20)))
    for respect in _RESPECTS:
        runs = []
        for by in PUBLISHED["table12"][respect]["difference"][: lab.size(None, 3, 2)]:
            samples, filters, longer = (by * (respect == other) for other in _RESPECTS)
            longer = lab.size(longer, longer // 5, longer // 5)
            train = (
                partial(after, epochs + longer)
                if longer
                else partial(_train, digits, epochs, samples, filters)
            )
            models = [control, lab.trained(f"{respect} {by}", train) if by else control]
            method = lab.paper_method(name, iterations=lab.size(1000, 50, 5))
            run = lab.search(
                name, f"{respect}-{by}", lab.size(100, 50, 10), models=models, method=method
            )
            iterations = lab.generated(name, run).iterations
            runs.append(
                {**outline(run), "iterations": iterations, "distance": _distance(models, test)}
            )
        numbers[respect] = runs
    return numbers


def show(numbers: Any, section: Section) -> None:
    def ends(values: Any) -> str:
        known = [value for value in values if value is not None]
        return f"from {known[0]:.0f} to {known[-1]:.0f}" if known else "no findings"

    for respect, runs in numbers["mnist"].items():
        published, label = PUBLISHED["table12"][respect], respect.replace("_", " ")
        means = [np.mean(run["iterations"]) if run["iterations"] else None for run in runs]
        ranked = [np.inf if mean is None else mean for mean in means]
        checks = [met(later < earlier) for earlier, later in pairwise(ranked)]
        claim = f"Iterations fall at each step as {label} differ more"
        section.claim(claim, ends(published["iterations"]), ends(means), checks)
        iterations = [
            beside(spread(run["iterations"], 0), theirs or "none")
            for run, theirs in zip(runs, published["iterations"], strict=False)
        ]
        section.table(
            [f"Difference in {label}", *(f"{by:,}" for by in published["difference"][: len(runs)])],
            [
                ["Iterations", *iterations],
                ["Findings", *(len(run["iterations"]) for run in runs)],
                ["Distance", *(f"{run['distance']:.2g}" for run in runs)],
            ],
        )
