"""LeNet-1 after ten epochs, against variants with fewer samples, more filters or more epochs.
Networks of one shape start from the same weights, but other samples or epochs also change the order
of batches and the learning rate's decay. Mean iterations are over those of 100 seeds that give a
finding within 1,000."""

from functools import partial
from typing import Any

import numpy as np

from .lab import Lab, outline
from .section import PUBLISHED, Section, listing, spread
from .shared import train_lenet

TITLE = "Table 12: similar models"
DATASETS = ("mnist",)
WHY = """Beyond identical models, which give no finding, there is no trend: half the checks hold,
as by chance. Any change, even one sample fewer, gives another order of batches or other starting
weights, and the variant ends about as far from the control as any other. So our variants do not
grow less similar, and this tests the claim only weakly. The paper does not say how it trained
them."""
_RESPECTS = ("training_samples", "filters_per_layer", "training_epochs")


def measure(lab: Lab, name: str) -> Any:
    digits, epochs, numbers = lab.training_digits(), lab.size(10, 1, 1), {}
    control = lab.trained("control", partial(train_lenet, digits, epochs))
    for respect in _RESPECTS:
        runs = []
        for by in PUBLISHED["table12"][respect]["difference"][: lab.size(None, 3, 2)]:
            samples, filters, longer = (by * (respect == other) for other in _RESPECTS)
            fewer = digits.select(range(len(digits) - samples))
            train = partial(
                train_lenet,
                fewer,
                epochs + lab.size(longer, longer // 5, longer // 5),
                (4 + filters, 12 + filters),
            )
            models = [control, lab.trained(f"{respect} {by}", train) if by else control]
            method = lab.paper_method(name, iterations=lab.size(1000, 50, 5))
            run = lab.search(
                name, f"{respect}-{by}", lab.size(100, 50, 10), models=models, method=method
            )
            runs.append({**outline(run), "iterations": [finding.iterations for finding in run]})
        numbers[respect] = runs
    return numbers


def show(numbers: Any, section: Section) -> None:
    rows = []
    for respect, runs in numbers["mnist"].items():
        published, label = PUBLISHED["table12"][respect], respect.replace("_", " ")
        means = [np.mean(run["iterations"]) if run["iterations"] else None for run in runs]
        ranked = [np.inf if mean is None else mean for mean in means]
        checks = [ranked[at + 1] < ranked[at] for at in range(len(runs) - 1)]
        claim = f"Table 12: iterations fall as {label} differ more"
        section.claim(claim, listing(published["iterations"]), listing(means, "{:.1f}"), checks)
        for by, theirs, run in zip(
            published["difference"], published["iterations"], runs, strict=False
        ):
            rows.append(
                [
                    label,
                    by,
                    theirs or "timeout",
                    spread(run["iterations"], 1),
                    run["counts"]["found"],
                    run["counts"]["already_disagreed"],
                ]
            )
    section.table(
        ["Difference in", "By", "Their iterations", "Ours", "Findings", "Already disagreed"], rows
    )
