"""Measured figures as text, with their intervals."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np


def interval(values: Any) -> tuple[float, float]:
    """The mean, and half the width of its 95% interval (infinite for one value)."""
    from scipy import stats

    if len(values) < 2:
        return float(np.mean(values)), np.inf
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return float(np.mean(values)), float(stats.t.ppf(0.975, len(values) - 1) * error)


def above_zero(differences: Sequence[float]) -> bool:
    mean, half = interval(differences)
    return mean > half


def spread(values: Any, digits: int = 2) -> str:
    if not len(values):
        return "none"
    mean, half = interval(values)
    return f"{mean:z.{digits}f}" + (f" ± {half:.{digits}f}" if np.isfinite(half) else "")


def rate(hits: int, total: int) -> str:
    from scipy import stats

    if not total:
        return "no seeds"
    low, high = stats.binomtest(hits, total).proportion_ci(method="wilson")
    return f"{hits / total:.0%} ({low:.0%} to {high:.0%})"


def span(values: Iterable[Any], form: str = "{:g}") -> str:
    """The least and the greatest."""
    ordered = sorted(values)
    ends = dict.fromkeys(form.format(value) for value in ordered[:1] + ordered[-1:])
    return " to ".join(ends) or "none"


def beside(ours: Any, published: Any) -> str:
    """A cell of one of the paper's tables."""
    return f"**{ours}** [{published}]"


def two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):g}"
