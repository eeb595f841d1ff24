"""With labels or conditions: how well each model does, and where one is worse."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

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
    def worst(self) -> int:
        """The place of the amount at which the last model does worst. Of equals, the strongest."""
        return min(range(len(self.amounts) - 1, 0, -1), key=self.shares[-1].__getitem__)

    @property
    def loss(self) -> float:
        """The last model's, at its worst."""
        return self.shares[-1][0] - self.shares[-1][self.worst]


class Comparison(Struct, frozen=True):
    """A model against the first, under one condition at one strength.

    Attributes:
        worse, better: The seeds on which only the first is right, and only this model.
        p, p_better: Of one-sided sign tests that it is worse and that it is better, each adjusted
            by Holm's method over all comparisons.
        amount: The strength, in `unit`. None on the untouched seeds.
    """

    model: int
    condition: str
    old: float
    new: float
    worse: int
    better: int
    p: float
    p_better: float = 1.0
    amount: float | None = None
    unit: str = ""

    @property
    def is_worse(self) -> bool:
        return self.p <= SIGNIFICANCE


class Figure(NamedTuple):
    """The one point of a curve by which the answer speaks of a model under that condition."""

    curve: Curve
    point: int
    model: int
    test: Comparison | None = None

    @property
    def amount(self) -> float:
        return self.curve.amounts[self.point]

    @property
    def shares(self) -> list[float]:
        return [row[self.point] for row in self.curve.shares]


class HurtClass(Struct, frozen=True):
    """The last model's share on one class: untouched, and under its worst condition."""

    label: int
    seeds: int
    untouched: float
    condition: str
    changed: float
    amount: float
    unit: str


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
        """For each model and condition, the significant loss at the strength where it is widest."""
        return _widest(test for test in self.comparisons if test.is_worse)

    @property
    def improvements(self) -> list[Comparison]:
        """Likewise for gains."""
        return _widest(test for test in self.comparisons if test.p_better <= SIGNIFICANCE)

    @property
    def figures(self) -> list[Figure]:
        """The conditions that the answer names: where models differ, or else what hurts most."""
        if not self.comparisons:
            return [self._at_worst(curve) for curve in self.curves[:1] if curve.loss > 0]
        return [
            Figure(curve, curve.amounts.index(test.amount), test.model, test)
            for test in (*self.regressions, *self.improvements)
            for curve in self.curves
            if test.amount is not None and curve.title == test.condition
        ]

    @property
    def ranked(self) -> list[Figure]:
        """One for each condition: the named ones, and then those that hurt most."""
        by_title: dict[str, Figure] = {}
        for figure in (*self.figures, *map(self._at_worst, self.curves)):
            by_title.setdefault(figure.curve.title, figure)
        return [*by_title.values()]

    def _at_worst(self, curve: Curve) -> Figure:
        return Figure(curve, curve.worst, len(self.untouched) - 1)

    @property
    def seeds_needed(self) -> int:
        """With fewer, not even a model that is always worse could fail the test."""
        return math.ceil(math.log2(max(len(self.comparisons), 1) / SIGNIFICANCE))


def _widest(tests: Iterable[Comparison]) -> list[Comparison]:
    widest: dict[tuple[int, str], Comparison] = {}
    for test in sorted(tests, key=lambda test: -abs(test.worse - test.better)):
        widest.setdefault((test.model, test.condition), test)
    return [*widest.values()]


class Tally(NamedTuple):
    """A journal's line for each seed, with what `weigh` takes."""

    lines: list[dict[str, Any]]
    good: Array
    classes: Array | None
    labelled: bool


def read_robustness(run: Run) -> Robustness | None:
    """None without labels and conditions."""
    if of_all_rows := run.evidence("robustness", Robustness):
        return of_all_rows
    if not (tally := read_tally(run)):
        return None
    with reading(run.folder, "a run folder", layout.DAMAGED):
        return weigh(tally.good, run.domain.get("grid", ()), tally.classes, labelled=tally.labelled)


def read_tally(run: Run) -> Tally | None:
    """A seed counts once, however often it was searched."""
    lines = (line for status in layout.JOURNALS for line in run.rows(status))
    by_seed = {str(line["seed"]): line for line in lines if "label" in line or "grid" in line}
    labelled = [line for line in by_seed.values() if "label" in line]
    if not (used := labelled or [*by_seed.values()]):
        return None
    oracle, grid = run.oracle, run.domain.get("grid", ())
    with reading(run.folder, "a run folder", layout.DAMAGED):
        if labelled:
            classes = oracle.as_answers([line["label"] for line in used])
            answers = oracle.as_answers([line["seed_outputs"] for line in used])[..., None]
            if grid:
                on_grid = oracle.as_answers([line["grid"]["outputs"] for line in used])
                answers = np.concatenate([answers, on_grid], axis=2)
            good = oracle.is_right(answers, classes[:, None, None])
        else:
            kept = [[[1, *map(int, digits)] for digits in line["grid"]["kept"]] for line in used]
            good, classes = np.array(kept, bool), np.zeros(0)
            if oracle.task == "classes":
                classes = np.array([line["seed_outputs"][-1] for line in used], float)
    return Tally(used, good, classes if oracle.task == "classes" else None, bool(labelled))


def no_regression(run: Run) -> bool:
    """Whether the run ended, on enough labelled seeds, with no model worse than the first."""
    evidence = read_robustness(run)
    if evidence is None or not evidence.comparisons or evidence.seeds < evidence.seeds_needed:
        return False
    return run.complete and not evidence.regressions


def grid_points(grid: Sequence[Mapping[str, Any]]) -> dict[str, list[int]]:
    """For each curve, the point of each amount. Point 0 is the seed itself."""
    points, start = {}, 1
    for side in grid:
        end = start + len(side["amounts"]) - 1
        points[side["title"]], start = [0, *range(start, end)], end
    return points


def weigh(
    good: Array, grid: Sequence[Mapping[str, Any]], classes: Array | None, *, labelled: bool
) -> Robustness:
    """`good` is [seeds, models, points]: first the seed itself, and then the points of the grid."""
    blocks = {title: good[..., points] for title, points in grid_points(grid).items()}
    curves = [Curve(**side, shares=blocks[side["title"]].mean(axis=0).tolist()) for side in grid]
    answer = Robustness(
        labelled,
        len(good),
        good[..., 0].mean(axis=0).tolist(),
        sorted(curves, key=lambda curve: -curve.loss),
        [],
        _comparisons(good[..., 0], curves, blocks) if labelled else [],
    )
    if classes is None or not grid:
        return answer
    return replace(answer, classes=_hurt_classes(answer.ranked, blocks, classes))


def _hurt_classes(
    figures: Sequence[Figure], blocks: Mapping[str, Array], classes: Array
) -> list[HurtClass]:
    hurt = []
    for label in np.unique(classes[np.isfinite(classes)]):
        rows = classes == label
        shares = [blocks[f.curve.title][rows, -1][:, [0, f.point]].mean(axis=0) for f in figures]
        worst = int(np.argmin([after for _, after in shares]))
        (before, after), figure, seeds = shares[worst].tolist(), figures[worst], int(rows.sum())
        if seeds >= _FEWEST_IN_A_CLASS and after < before:
            title, unit = figure.curve.title, figure.curve.unit
            hurt.append(HurtClass(int(label), seeds, before, title, after, figure.amount, unit))
    return sorted(hurt, key=lambda entry: entry.changed - entry.untouched)[:_CLASSES_LISTED]


def _comparisons(
    untouched: Array, curves: Sequence[Curve], blocks: Mapping[str, Array]
) -> list[Comparison]:
    """Each strength is tested alone: a loss at one may vanish in an average over all."""
    tests = _against_first(untouched, UNTOUCHED)
    for curve in curves:
        for point, amount in enumerate(curve.amounts):
            if amount not in curve.amounts[:point] and point > 0:  # Whole pixels can repeat.
                tests += [
                    replace(test, amount=amount, unit=curve.unit)
                    for test in _against_first(blocks[curve.title][..., point], curve.title)
                ]
    adjusted = _holm([test.p for test in tests]), _holm([test.p_better for test in tests])
    return [
        replace(test, p=p, p_better=p_better)
        for test, p, p_better in zip(tests, *adjusted, strict=True)
    ]


def _against_first(good: Array, condition: str) -> list[Comparison]:
    """McNemar's exact test on [seeds, models], not yet adjusted."""
    from scipy.special import bdtrc

    tests, (old, *others) = [], good.T
    for model, new in enumerate(others, 1):
        worse, better = int((new < old).sum()), int((new > old).sum())
        p, p_better = (float(bdtrc(count - 1, worse + better, 0.5)) for count in (worse, better))
        shares = float(old.mean()), float(new.mean())
        tests.append(Comparison(model, condition, *shares, worse, better, p, p_better))
    return tests


def _holm(chances: Sequence[float]) -> list[float]:
    """It holds however the tests depend on each other, as a seed's strengths do."""
    order, adjusted = np.argsort(chances), np.empty(len(chances))
    adjusted[order] = np.maximum.accumulate(np.sort(chances) * np.arange(len(chances), 0, -1))
    return [min(p, 1.0) for p in adjusted.tolist()]
