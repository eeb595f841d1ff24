"""The rule that turns a claim's checks into a verdict."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .figures import interval

MATCHES, STRONGER, WEAKER = "matches", "stronger than published", "weaker"
NO_EFFECT, OPPOSITE = "no effect found", "the opposite"
RULE = f"""\
Each claim has checks. They were fixed before the experiments ran, except those on times and on data
that differ. A level **{MATCHES}** if ours is within 10% of the published one, or 1% for accuracy.
Otherwise it is **{STRONGER}** if it says more for the claim, and **{WEAKER}** if it says
less. A direction matches if our difference has the published sign, and is **{OPPOSITE}** if it has
the other. Where the 95% interval of repeats includes zero, the verdict is **{NO_EFFECT}**. A claim
is also weaker if only some of its checks fall short. Intervals are Wilson's for rates, and
Student's for means of repeats."""


def level(ours: Any, published: float, share: float = 0.1, *, less: bool = False) -> str:
    """With `less`, a lower figure says more for the claim."""
    if abs(ours - published) <= share * abs(published):
        return MATCHES
    return STRONGER if (ours < published) == less else WEAKER


def direction(differences: Any) -> str:
    """Of one difference or of repeats, which the paper has above zero."""
    mean, half = interval(np.atleast_1d(differences))
    if abs(mean) <= (half if np.isfinite(half) else 0):
        return NO_EFFECT
    return MATCHES if mean > 0 else OPPOSITE


def met(condition: Any) -> str:
    return MATCHES if condition else WEAKER


class Claim(NamedTuple):
    claim: str
    published: str
    ours: str
    checks: Sequence[str]
    dataset: str = ""
    values: tuple[float, float] | None = None
    """Published and ours, where the opening figure draws them."""

    @property
    def passed(self) -> int:
        return sum(check in (MATCHES, STRONGER) for check in self.checks)

    @property
    def holds(self) -> bool:
        return self.passed == len(self.checks)

    @property
    def verdict(self) -> str:
        kinds = {*self.checks}
        if self.holds:
            return STRONGER if STRONGER in kinds else MATCHES
        if self.passed:
            return WEAKER
        if 2 * self.checks.count(OPPOSITE) > len(self.checks):
            return OPPOSITE
        return NO_EFFECT if NO_EFFECT in kinds else WEAKER
