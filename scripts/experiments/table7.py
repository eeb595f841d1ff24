"""LeNet-5 on 100 random pairs of test digits with the same label, and 100 with different labels.
The paper does not give the threshold, so we show the three that it uses elsewhere."""

from typing import Any

import numpy as np

from .figures import beside, interval, span, spread
from .lab import Lab
from .section import PUBLISHED, Section
from .verdicts import direction

TITLE = "Table 7: overlap of active neurons"
DATASETS = ("mnist",)


def measure(lab: Lab, name: str) -> Any:
    seeds, rng, numbers = lab.seeds(name), np.random.default_rng(0), {}
    assert seeds.labels is not None
    for group in ("different_class", "same_class"):
        pairs = rng.integers(len(seeds), size=(5000, 2))
        same = seeds.labels[pairs[:, 0]] == seeds.labels[pairs[:, 1]]
        pairs = pairs[(same == (group == "same_class")) & (pairs[:, 0] != pairs[:, 1])][:100]
        first, second = (
            lab.models(name)[2].neurons.measure(seeds.load(side), scaled=True)[1]
            for side in pairs.T
        )
        numbers[group] = {
            str(t): {
                "activated": ((first > t).sum(axis=1) + (second > t).sum(axis=1)) / 2,
                "overlap": ((first > t) & (second > t)).sum(axis=1),
            }
            for t in (0, 0.25, 0.75)
        }
    return numbers


def show(numbers: Any, section: Section) -> None:
    groups, keys, theirs = numbers["mnist"], ("activated", "overlap"), PUBLISHED["table7"]
    rows, checks, gains = [], [], []
    for t in groups["same_class"]:
        for group, own in groups.items():
            cells = (beside(spread(own[t][key], 1), theirs[group][key]) for key in keys)
            rows.append([t, group.replace("_", " "), *cells])
        (apart, first), (same, second) = (interval(own[t]["overlap"]) for own in groups.values())
        gains.append(same - apart)
        checks.append(direction(gains[-1] * (abs(gains[-1]) > np.hypot(first, second))))
    claim = "Inputs of one class share more active neurons"
    section.claim(claim, "28 more", f"{span(gains, '{:.0f}')} more", checks)
    section.table(["Threshold", "Pairs of", "Active neurons", "Active in both"], rows)
