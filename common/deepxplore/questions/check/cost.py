"""What a copy's rounding costs, and whether the seeds are enough to tell."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...spec import Setup
from .outputs import AMPLIFICATIONS, Compared

USUAL_AGREEMENT = 0.95
_CONFIDENCE = 0.95


class Cost(NamedTuple):
    """`too_high` is None if the seeds cannot tell, and it then takes about `seeds_needed`."""

    too_high: bool | None
    seeds_needed: int = 0


def _bounds(changed: int, count: int) -> tuple[float, float]:
    """One-sided, and exact: the least and the most of all inputs whose answers may change."""
    from scipy.special import betaincinv

    low = betaincinv(changed, count - changed + 1, 1 - _CONFIDENCE) if changed else 0.0
    high = betaincinv(changed + 1, count - changed, _CONFIDENCE) if changed < count else 1.0
    return float(low), float(high)


def _decide(changed: int, count: int, allowed: float) -> bool | None:
    """Once twice the allowed share is ruled out, the count decides, however near the line."""
    low, high = _bounds(changed, count)
    if low > allowed or high <= 2 * allowed or not allowed:
        return changed > allowed * count + 1e-9
    return None


def counts_signal(setup: Setup) -> bool:
    """A tolerance that the user gave says what equal values are."""
    return setup.spec.sources["tolerance"] != "given"


def weigh_cost(seeds: Compared, signal_lost: float | None, min_agreement: float) -> Cost:
    allowed, count, changed = 1 - min_agreement, len(seeds.equal), int((~seeds.equal).sum())
    if signal_lost is not None and signal_lost > allowed and min_agreement:
        return Cost(True)
    cost, is_within = cost_of_changes(changed, count, allowed), changed <= allowed * count
    if cost.too_high is None and is_within and _far_from_changing(seeds.changes_amplified, allowed):
        return Cost(False)
    return cost


def cost_of_changes(changed: int, count: int, allowed: float) -> Cost:
    if (too_high := _decide(changed, count, allowed)) is not None:
        return Cost(too_high)
    sizes = (math.ceil(count * 1.1**step) for step in range(1, 200))
    enough = (n for n in sizes if _decide(round(changed * n / count), n, allowed) is not None)
    return Cost(None, next(enough))


def _far_from_changing(changes: Array, allowed: float) -> bool:
    """Errors k times as large change at least √k times as many answers, until most have changed.
    So a seed that withstands them counts for √k, and a few are enough for a copy in float16.
    """
    count = len(changes)
    pairs = zip(np.sqrt(AMPLIFICATIONS), changes.sum(axis=0).tolist(), strict=True)
    return any(n <= count / 4 and _bounds(n, count)[1] / k <= 2 * allowed for k, n in pairs)


def accuracies(seeds: Compared, labels: Array, is_right: Any) -> tuple[float, float] | None:
    """Of the source and of the copy, on the seeds that have a label."""
    if not (known := ~np.isnan(labels)).any():
        return None
    source, copy = is_right(seeds.answers[known].T, labels[known]) & ~seeds.failed[known].T
    return float(source.mean()), float(copy.mean())
