"""One LeNet-5 learns clean digits, and another a copy with 30% of the nines labelled 1. Findings
that the first calls 9 and the second 1 come from training nines and ones alike. Each sample
labelled 1 is scored by its greatest structural similarity (over the whole image) to a finding, and
as many are flagged as were polluted, or twice that. The paper does not say how many it flags.
The planned 2,000 seeds gave so few findings that we then added a run on all of them."""

from functools import partial
from typing import Any

import numpy as np

import deepxplore as dx
from deepxplore import toolkit

from .figures import rate
from .lab import Lab, everything, outline
from .section import PUBLISHED, Section
from .verdicts import level

TITLE = "Detecting polluted training data"
DATASETS = ("mnist",)
BOTH_PROTOCOLS = True
WHY = """Recall depends on the number of findings, which the paper does not give. Under lighting,
few seeds end as a 9 for one model and a 1 for the other, so 2,000 seeds give too few. Valid inputs
trace the samples better than unclipped ones do."""


def similarities(first: dx.Array, second: dx.Array) -> dx.Array:
    """Structural similarity of every pair (Wang et al., 2004), with one window for the image."""
    a, b = (images.reshape(len(images), 784).astype(float) for images in (first, second))
    mean_a, mean_b = a.mean(axis=1, keepdims=True), b.mean(axis=1)
    covariance = (a - mean_a) @ (b.T - mean_b) / 783
    variances = a.var(axis=1, ddof=1, keepdims=True) + b.var(axis=1, ddof=1)
    c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
    return (
        (2 * mean_a * mean_b + c1)
        * (2 * covariance + c2)
        / ((mean_a**2 + mean_b**2 + c1) * (variances + c2))
    )


def _train_lenet5(digits: dx.Seeds, epochs: int, labels: dx.Array) -> Any:
    import keras
    from deepxplore_datasets.mnist.models import BUILDERS

    keras.utils.set_random_seed(0)
    network, images = BUILDERS[2](), everything(digits) / 255
    toolkit.fit_classifier(
        network, (images, labels), (images[:2], labels[:2]), epochs, 3e-3, verbose=0
    )
    return network


def measure(lab: Lab, name: str) -> Any:
    digits = lab.training_digits()
    truth = np.asarray(digits.labels)
    nines = np.flatnonzero(truth == 9)
    labels = truth.copy()
    labels[np.random.default_rng(0).choice(nines, int(0.3 * len(nines)), replace=False)] = 1
    models = [
        lab.trained(key, partial(_train_lenet5, digits, lab.size(10, 3, 1), own))
        for key, own in (("clean", truth), ("polluted", labels))
    ]
    seeds = digits.select(np.flatnonzero(np.isin(truth, (1, 9))))
    ones, numbers = np.flatnonzero(labels == 1), {}
    candidates = everything(digits.select(ones))
    options = {"models": models, "seeds": seeds, "method": lab.paper_method(name, target=1)}
    for key, count in (
        ("pollution", lab.size(2000, 200, 20)),
        ("pollution-all", lab.size(len(seeds), 400, 30)),
    ):
        run = lab.search(name, key, count, **options)
        made = lab.generated(name, run, seeds).inputs
        clean, dirty = (
            model.scores(made).argmax(axis=1) if len(made) else np.zeros(0) for model in models
        )
        found = made[(clean == 9) & (dirty == 1)]
        scores = similarities(candidates, found).max(axis=1, initial=-1)
        polluted = (truth[ones] == 9)[np.argsort(-scores, kind="stable")]
        ranks = np.flatnonzero(polluted)
        numbers[key] = {**outline(run), "findings": len(found), "polluted_at_ranks": ranks}
    return {"candidates": len(ones), "runs": list(numbers.values())}


def show(numbers: Any, section: Section) -> None:
    total, runs = (numbers["mnist"][key] for key in ("candidates", "runs"))
    rows, polluted = [], len(runs[0]["polluted_at_ranks"])
    for run in runs:
        for flagged in (polluted, min(2 * polluted, total)):
            hits = sum(rank < flagged for rank in run["polluted_at_ranks"])
            chance = [f"{count / total:.0%}" for count in (flagged, polluted)]
            sizes = [run["counts"]["seeds"], run["findings"], flagged]
            rows.append([*sizes, rate(hits, polluted), rate(hits, flagged), *chance])
    theirs = PUBLISHED["pollution"]["polluted_samples_identified_pct"]
    for run, label in zip(runs, ("2,000 seeds", "all ones and nines"), strict=True):
        recall = 100 * np.mean(np.array(run["polluted_at_ranks"]) < polluted)
        section.claim(
            f"Recall from {label}", f"{theirs}%", f"{recall:.0f}%", [level(recall, theirs)]
        )
    header = ["Seeds", "Findings", "Flagged", "Recall", "Precision"]
    section.table([*header, "Recall at random", "Precision at random"], rows)
    section.text(f"{polluted:,} of the {total:,} samples labelled 1 are polluted.")
