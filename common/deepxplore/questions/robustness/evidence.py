"""With labels or conditions: how well each model does, and where one is worse."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from ...core.arrays import Array
from ...core.errors import reading
from ...runs import layout
from ...runs.run import Run

UNTOUCHED = "untouched seeds"
SIGNIFICANCE = 0.05
_FEWEST_IN_A_CLASS = 5
_CLASSES_LISTED = 5


class Curve(Struct, frozen=True):
    """`shares` has a row per model, with a value for each amount. The first amount is no change."""

    title: str
    parameter: str
    unit: str
    amounts: list[float]
    shares: list[list[float]]

    @property
    def loss(self) -> float:
        """The last model's, averaged over the strengths."""
        return self.shares[-1][0] - float(np.mean(self.shares[-1][1:]))


class Comparison(Struct, frozen=True):
    """A model against the first under one condition, over all its strengths.

    Attributes:
        worse, better: The seeds on which it is wrong more often, and less often.
        p: Of a one-sided sign test on those, adjusted by Holm's method.
    """

    model: int
    condition: str
    old: float
    new: float
    worse: int
    better: int
    p: float


class HurtClass(Struct, frozen=True):
    """The last model's share on one class: untouched, and under its worst condition."""

    label: int
    seeds: int
    untouched: float
    condition: str
    changed: float


class Robustness(Struct, frozen=True):
    """Shares are of right answers if `labelled`, and else of answers that stay as on the seed."""

    labelled: bool
    seeds: int
    untouched: list[float]
    curves: list[Curve]
    classes: list[HurtClass]
    comparisons: list[Comparison]

    @property
    def regressions(self) -> list[Comparison]:
        found = (test for test in self.comparisons if test.p <= SIGNIFICANCE)
        return sorted(found, key=lambda test: test.new - test.old)

    @property
    def seeds_needed(self) -> int:
        """With fewer, not even a model that is always worse could fail the test."""
        return math.ceil(math.log2(max(len(self.comparisons), 1) / SIGNIFICANCE))


def read_robustness(run: Run) -> Robustness | None:
    """A seed counts once, however often it was searched. None without labels and conditions."""
    if of_all_rows := run.evidence("robustness", Robustness):
        return of_all_rows
    lines = (line for status in layout.JOURNALS for line in run.rows(status))
    by_seed = {str(line["seed"]): line for line in lines if "label" in line or "grid" in line}
    labelled = [line for line in by_seed.values() if "label" in line]
    if not (used := labelled or [*by_seed.values()]):
        return None
    oracle, grid = run.oracle, run.domain.get("grid", ())
    with reading(run.folder, "a run folder", layout.DAMAGED):
        if labelled:
            classes = np.array([line["label"] for line in used], float)
            answers = np.array([line["seed_outputs"] for line in used], float)[..., None]
            if grid:
                on_grid = np.array([line["grid"]["outputs"] for line in used], float)
                answers = np.concatenate([answers, on_grid], axis=2)
            good = oracle.is_right(answers, classes[:, None, None])
        else:
            kept = [[[1, *map(int, digits)] for digits in line["grid"]["kept"]] for line in used]
            good, classes = np.array(kept, bool), np.zeros(0)
            if oracle.task == "classes":
                classes = np.array([line["seed_outputs"][-1] for line in used], float)
        return weigh(
            good, grid, classes if oracle.task == "classes" else None, labelled=bool(labelled)
        )


def no_regression(run: Run) -> bool:
    """Whether the run ended, on enough labelled seeds, with no model worse than the first."""
    evidence = read_robustness(run)
    if evidence is None or not evidence.comparisons or evidence.seeds < evidence.seeds_needed:
        return False
    return run.complete and not evidence.regressions


def weigh(
    good: Array, grid: Sequence[Mapping[str, Any]], classes: Array | None, *, labelled: bool
) -> Robustness:
    """`good` is [seeds, models, points]: first the seed itself, and then the points of the grid."""
    untouched, blocks = good[..., :1], np.split(good[..., 1:], len(grid), axis=2) if grid else []
    conditions = {side["title"]: block for side, block in zip(grid, blocks, strict=True)}
    curves = [
        Curve(**side, shares=np.concatenate([untouched, block], axis=2).mean(axis=0).tolist())
        for side, block in zip(grid, blocks, strict=True)
    ]
    return Robustness(
        labelled,
        len(good),
        untouched.mean(axis=(0, 2)).tolist(),
        sorted(curves, key=lambda curve: -curve.loss),
        [] if classes is None or not grid else _hurt_classes(untouched, conditions, classes),
        _comparisons({UNTOUCHED: untouched, **conditions}) if labelled else [],
    )


def _hurt_classes(
    untouched: Array, conditions: Mapping[str, Array], classes: Array
) -> list[HurtClass]:
    hurt = []
    for label, count in zip(
        *np.unique(classes[np.isfinite(classes)], return_counts=True), strict=True
    ):
        rows = classes == label
        shares = {title: float(right[rows, -1].mean()) for title, right in conditions.items()}
        worst, before = min(shares, key=shares.__getitem__), float(untouched[rows, -1].mean())
        if count >= _FEWEST_IN_A_CLASS and shares[worst] < before:
            hurt.append(HurtClass(int(label), int(count), before, worst, shares[worst]))
    return sorted(hurt, key=lambda entry: entry.changed - entry.untouched)[:_CLASSES_LISTED]


def _comparisons(conditions: Mapping[str, Array]) -> list[Comparison]:
    """A seed's strengths are not independent, so each seed casts one vote per condition."""
    from scipy.special import bdtrc

    rows = []
    for title, good in conditions.items():
        old, *others = good.mean(axis=2).T
        for model, new in enumerate(others, 1):
            worse, better = int((new < old).sum()), int((new > old).sum())
            rows.append((model, title, float(old.mean()), float(new.mean()), worse, better))
    chances = np.array([bdtrc(row[4] - 1, row[4] + row[5], 0.5) for row in rows])
    order, adjusted = np.argsort(chances), np.empty(len(rows))
    adjusted[order] = np.maximum.accumulate(chances[order] * np.arange(len(rows), 0, -1))
    return [Comparison(*row, min(p, 1.0)) for row, p in zip(rows, adjusted.tolist(), strict=True)]
