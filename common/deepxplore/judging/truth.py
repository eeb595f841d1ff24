"""With labels: which model is right, and how sure a share is. The first model is the old one."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.text import plural
from ..oracles import Oracle
from .batch import Outcome
from .gate import plain

REGRESSION, FIX, BOTH_WRONG = OUTCOMES = ("regression", "fix", "both_wrong")


def interval(hits: int, count: int) -> tuple[float, float]:
    """Wilson's, at 95%. SciPy's takes a second to import."""
    share, weight = hits / count, NormalDist().inv_cdf(0.975) ** 2 / count
    centre, reach = share + weight / 2, math.sqrt(weight * share * (1 - share) + weight**2 / 4)
    low, high = (centre - reach) / (1 + weight), (centre + reach) / (1 + weight)
    return low if hits else 0.0, high if hits < count else 1.0


def outcomes_of(oracle: Oracle, answers: Array, labels: Array) -> Array:
    """For differing answers, [models, inputs]. Of two right values, the nearer wins."""
    errors = oracle.errors(answers, labels)
    right = np.isfinite(errors)
    worse = right[0] & (errors[1:] > errors[0]).any(axis=0)
    return np.where(worse, REGRESSION, np.where(right.any(axis=0), FIX, BOTH_WRONG))


def outcomes_text(counts: Mapping[str, int]) -> str:
    regressions, fixes, both = (counts.get(name, 0) for name in OUTCOMES)
    return (
        f"{plural(regressions, 'regression')}, {fixes:,} fix{'es' * (fixes != 1)}, "
        f"{both:,} with both wrong"
    )


def labeller(oracle: Oracle, label_of: Callable[[int], Any]) -> Callable[[Sequence[Outcome]], None]:
    """Adds `label` to each line, and `outcome` to those that show a difference."""

    def label(outcomes: Sequence[Outcome]) -> None:
        for outcome in outcomes:
            facts, label = outcome.facts, label_of(outcome.origin)
            if "seed_outputs" not in facts or label != label:
                continue
            is_whole = isinstance(label, float) and label.is_integer()
            facts["label"] = int(label) if is_whole else plain(label)
            if (answers := facts.get("outputs")) and outcome.twin is None:
                # One model is held against itself on the seed.
                answers = answers if len(answers) > 1 else facts["seed_outputs"] + answers
                answers = oracle.as_answers(answers)[:, None]
                facts["outcome"] = outcomes_of(oracle, answers, label).item()

    return label
