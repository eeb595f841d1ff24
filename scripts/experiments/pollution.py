"""One LeNet-5 learns clean digits, and another a copy with 30% of the nines labelled 1. Findings
that the first calls 9 and the second 1 come from training nines and ones alike. Each sample
labelled 1 is scored by its greatest structural similarity (over the whole image) to a finding, and
as many are flagged as were polluted, or twice that. The paper does not say how many it flags."""

from functools import partial
from typing import Any

import numpy as np

import deepxplore as dx

from .lab import Lab, everything
from .section import PUBLISHED, Section, near, rate
from .shared import train_lenet

TITLE = "Detecting polluted training data"
DATASETS = ("mnist",)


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


def measure(lab: Lab, name: str) -> Any:
    digits = lab.training_digits()
    truth = np.asarray(digits.labels)
    nines = np.flatnonzero(truth == 9)
    labels = truth.copy()
    labels[np.random.default_rng(0).choice(nines, int(0.3 * len(nines)), replace=False)] = 1
    train = partial(train_lenet, digits, lab.size(10, 3, 1), (6, 16), (120, 84))
    models = [lab.trained("clean", train), lab.trained("polluted", partial(train, labels=labels))]
    seeds = digits.select(np.flatnonzero(np.isin(truth, (1, 9))))
    run = lab.search(
        name,
        "pollution",
        lab.size(2000, 200, 20),
        models=models,
        seeds=seeds,
        method=lab.paper_method(name, target=1),
    )
    found = run.inputs([finding for finding in run if finding.outputs == [9, 1]])
    ones = np.flatnonzero(labels == 1)
    scores = similarities(everything(digits.select(ones)), found).max(axis=1, initial=-1)
    polluted = (truth[ones] == 9)[np.argsort(-scores, kind="stable")]
    return {
        "findings": len(found),
        "candidates": len(ones),
        "polluted_at_ranks": np.flatnonzero(polluted),
    }


def show(numbers: Any, section: Section) -> None:
    own, theirs = numbers["mnist"], PUBLISHED["pollution"]["polluted_samples_identified_pct"]
    ranks, rows = np.array(own["polluted_at_ranks"]), []
    for flagged in (len(ranks), min(2 * len(ranks), own["candidates"])):
        hits, chance = int((ranks < flagged).sum()), len(ranks) / own["candidates"]
        rows.append(
            [
                flagged,
                rate(hits, len(ranks)),
                rate(hits, flagged),
                f"{flagged / own['candidates']:.0%}",
                f"{chance:.0%}",
            ]
        )
    recall = 100 * np.mean(ranks < len(ranks))
    ours = f"{rows[0][1]} at the same precision; at random {rows[0][3]}"
    section.claim(
        "Findings trace polluted samples: recall", f"{theirs}%", ours, [near(recall, theirs)]
    )
    section.table(
        ["Flagged", "Recall", "Precision", "Recall at random", "Precision at random"], rows
    )
    section.text(
        f"{own['findings']} findings; {len(ranks):,} of the "
        f"{own['candidates']:,} samples labelled 1 are polluted."
    )
