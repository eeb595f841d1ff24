"""One run per target model, on 2,000 random test seeds or all there are; Driving has 300. ImageNet
has one run of 50 seeds, with the target drawn per seed. The paper does not say whether seeds on
which the models already disagree count, so we count them, in its favour. A claim shows the mean
over the targets, and checks each."""

from typing import Any

import numpy as np

from .figures import beside, rate, two_digits
from .lab import ALL, Lab, outline
from .section import NAMES, Section, by_model, published_model
from .shared import main_run
from .verdicts import level

TITLE = "Table 2: differences found"
DATASETS = ALL
BOTH_PROTOCOLS = True
WHY = """On MNIST the authors' rule claims about as many seeds as were published, taken over all
three targets, but not the published share for each. Most of its claims are no findings once they
are saved. With valid inputs, lighting follows the sign of one mean gradient, so most seeds turn
back and forth until their iterations are spent. On PDF both protocols find more than was published.
The paper gives no unit for its step there, and ours is the standard deviation. On ImageNet, most of
our differences are seeds on which the two networks already disagreed. Each search had one core,
and at times shared it, so the seconds are upper bounds."""


def measure(lab: Lab, name: str) -> Any:
    return [outline(main_run(lab, name, at)) for at in range(1 if lab.cut_down(name) else 3)]


def _differences(counts: Any) -> int:
    return int(counts.get("claimed", counts["found"] + counts["already_disagreed"]))


def show(numbers: Any, section: Section) -> None:
    rows, times = [], {}
    for name, runs in numbers.items():
        theirs = [published_model("table2", name, at)["differences"] / 2000 for at in range(3)]
        targets = [model for _, model, _ in by_model(name, runs)]
        if len(runs) == 1:
            theirs, targets = [float(np.mean(theirs))], ["drawn for each seed"]
        counts = [run["counts"] for run in runs]
        shares = [_differences(own) / own["seeds"] for own in counts]
        made = [_differences(own) - own["already_disagreed"] for own in counts]
        times[name] = sum(run["seconds"] for run in runs) / max(sum(made), 1)
        means = 100 * np.mean(theirs), 100 * np.mean(shares)
        texts = (f"{mean:.0f}%" for mean in means)
        section.claim("Seeds with a difference", *texts, [*map(level, shares, theirs)], name, means)
        rows += [
            [
                NAMES[name],
                target,
                beside(rate(_differences(own), own["seeds"]), f"{share:.0%}"),
                *(f"{own[key]:,}" for key in ("seeds", "already_disagreed", "found")),
            ]
            for target, own, share in zip(targets, counts, theirs, strict=True)
        ]
    for name, seconds in times.items():
        checks = [level(seconds, 1, less=True)]
        section.claim("Seconds a finding", "about 1", f"{two_digits(seconds)} s", checks, name)
    header = ["Data set", "Target model", "Seeds with a difference", "Seeds", "Already disagreed"]
    section.table([*header, "Valid findings"], rows)
