"""The answer of a run with labels or conditions, in words and as charts."""

from collections import Counter
from typing import Any

from ...core.text import plural, some_of
from ...judging.batch import ALREADY_DISAGREED, FOUND
from ...judging.truth import outcomes_text
from ...report.answer import MOST_BARS, Bar
from ...report.conditions import amount_text
from ...report.console import table
from ...runs.run import Run
from ..differ.census import real_rows
from .evidence import UNTOUCHED, Comparison, Curve, Robustness

_WIDTH, _HEIGHT, _LEFT, _TOP, _FLOOR = 200, 128, 36, 8, 108
_LISTED = 3


def measure(answer: Robustness) -> str:
    return "accuracy" if answer.labelled else "unchanged answers"


def _where(comparison: Comparison) -> str:
    condition = comparison.condition
    return f"on the {condition}" if condition == UNTOUCHED else f"under {condition}"


def verdict(run: Run, answer: Robustness) -> str:
    """One sentence: where a new model is worse, or else what hurts most."""
    names = run.model_names
    if worse := answer.regressions:
        places = [_where(test) for test in worse if test.model == worse[0].model]
        return f"{names[worse[0].model]} is worse than {names[0]} {some_of(places, _LISTED)}."
    if answer.comparisons and answer.seeds < answer.seeds_needed:
        return (
            f"Whether {' or '.join(names[1:])} is worse than {names[0]} is unproven: that takes at "
            f"least {answer.seeds_needed} labelled seeds, and there are {answer.seeds}."
        )
    if answer.comparisons:
        where = ", untouched or under any condition" * bool(answer.curves)
        return (
            f"No sign that {' or '.join(names[1:])} is worse than {names[0]} on "
            f"{plural(answer.seeds, 'labelled seed')}{where}."
        )
    if not answer.curves:
        return (
            f"{names[0]} is right on {answer.untouched[0]:.1%} of {plural(answer.seeds, 'seed')}."
        )
    curve = answer.curves[0]
    if curve.loss <= 0:
        return f"No condition hurts {names[-1]} on {plural(answer.seeds, 'seed')}."
    before, *_, after = curve.shares[-1]
    share = f"accuracy goes from {before:.0%} to" if answer.labelled else "it keeps its answer on"
    return (
        f"{names[-1]} is most brittle under {curve.title}: at "
        f"{amount_text(curve.amounts[-1], curve.unit)}, {share} {after:.0%}"
        f"{'' if answer.labelled else ' of the seeds'}."
    )


def facts(run: Run, answer: Robustness) -> list[str]:
    names, lines = run.model_names, []
    if answer.labelled:
        shares = ", ".join(
            f"{n} {share:.1%}" for n, share in zip(names, answer.untouched, strict=True)
        )
        lines.append(f"Accuracy on {plural(answer.seeds, 'untouched seed')}: {shares}.")
    for status, what in ((ALREADY_DISAGREED, "Seeds on which they differ"), (FOUND, "Findings")):
        counts = Counter(line["outcome"] for line in run.rows(status) if "outcome" in line)
        if counts and not (status == ALREADY_DISAGREED and real_rows(run)):
            lines.append(f"{what}: {outcomes_text(counts)}.")
    lines += [
        f"{names[test.model]} {_where(test)}: {test.new:.1%} against {test.old:.1%}; worse on "
        f"{plural(test.worse, 'seed')} and better on {test.better:,} (adjusted p = {test.p:.2g})."
        for test in answer.regressions
    ]
    hurt = [
        f"{run.oracle.answer_text(hit.label, run.domain['class_names'])} ({hit.untouched:.0%} to "
        f"{hit.changed:.0%} under {hit.condition}, {hit.seeds:,} seeds)"
        for hit in answer.classes[:_LISTED]
    ]
    return [*lines, f"Classes that are hurt most: {'; '.join(hurt)}."] if hurt else lines


def worst_first(answer: Robustness) -> list[Curve]:
    """Those with a regression, and then those that hurt most."""
    places = {test.condition: at for at, test in enumerate(answer.regressions)}
    return sorted(answer.curves, key=lambda curve: places.get(curve.title, len(answer.regressions)))


def curve_table(run: Run, answer: Robustness) -> list[str]:
    """The conditions that hurt most."""
    rows = [[f"{measure(answer)} under", "at", *run.model_names]]
    for curve in worst_first(answer)[:6]:
        shares = (" ".join(f"{share:4.0%}" for share in row) for row in curve.shares)
        rows.append([curve.title, amount_text(curve.amounts[-1], curve.unit), *shares])
    return [*table(rows), "  Untouched, and at a third, two thirds and all of that limit."]


def bars(run: Run, answer: Robustness) -> tuple[str, list[Bar]]:
    """The opening chart, with its caption."""
    names = run.model_names
    if not answer.curves:
        pairs = zip(names, answer.untouched, strict=True)
        return "Accuracy on the untouched seeds", [Bar(n, x, f"{x:.1%}") for n, x in pairs]
    shown = []
    for curve in worst_first(answer)[: max(1, MOST_BARS // len(names))]:
        title = f"{curve.title}, {amount_text(curve.amounts[-1], curve.unit)}"
        for name, (*_, share) in zip(names, curve.shares, strict=True):
            shown.append(Bar(f"{title}: {name}" if names[1:] else title, share, f"{share:.0%}"))
    return f"{measure(answer).capitalize()} at the limits of the worst conditions", shown


def charts(answer: Robustness) -> list[dict[str, Any]]:
    """What robustness.html draws. All charts share one scale."""
    least = min((min(row) for curve in answer.curves for row in curve.shares), default=0)
    low, worse = min(int(least * 10), 9) / 10, {test.condition for test in answer.regressions}

    def height(share: float) -> float:
        return round(_FLOOR - (share - low) / (1 - low) * (_FLOOR - _TOP), 1)

    def chart(curve: Curve) -> dict[str, Any]:
        step = (_WIDTH - _LEFT - 14) / (len(curve.amounts) - 1)
        places = [round(_LEFT + at * step, 1) for at in range(len(curve.amounts))]
        return {
            "curve": curve,
            "worse": curve.title in worse,
            "box": (_WIDTH, _HEIGHT, _LEFT),
            "ticks": [(height(share), f"{share:.0%}") for share in (low, (low + 1) / 2, 1)],
            "amounts": [
                (x, f"{amount:.3g}") for x, amount in zip(places, curve.amounts, strict=True)
            ],
            "lines": [[*zip(places, map(height, row), row, strict=True)] for row in curve.shares],
        }

    return [*map(chart, worst_first(answer))]
