"""The groups side by side, for the console and the page."""

from collections.abc import Callable

from ...report.answer import MOST_BARS, Bar
from ...runs.run import Run
from ..differ.words import direction_text
from .groups import MEAN, Gap, Group, Groups, Interval

_MOST_GROUPS, _MOST_DECISIONS = 12, 3
Rows = list[list[str]]


def group_tables(run: Run, evidence: Groups) -> dict[str, Rows]:
    tables = {}
    for gap in evidence.gaps:
        groups = _shown(evidence, gap, _MOST_GROUPS)
        count = sum(group.column == gap.column for group in evidence.groups)
        some = f" ({len(groups)} of {count:,} groups)" if len(groups) < count else ""
        tables[f"Decisions by {gap.column}, with 95% intervals{some}"] = _rates(
            groups, gap.decision
        )
        if any(group.errors for group in groups):
            tables[f"Errors by {gap.column}{some}"] = _errors(groups, gap.decision)
    if any(group.differing for group in evidence.groups):
        tables["Rows whose twin gets another decision"] = _flips(run, evidence.groups)
    return tables


def rate_bars(evidence: Groups, gap: Gap) -> tuple[str, list[Bar]]:
    groups = _shown(evidence, gap, MOST_BARS)
    if gap.decision != MEAN:
        rates = [(_name(group), group.rate[gap.decision]) for group in groups]
        bars = [Bar(name, rate, f"{rate:.1%}") for name, rate in rates]
        return f"The share of each group that gets decision {gap.decision}", bars
    means = [(_name(group), group.mean or 0.0) for group in groups]
    largest = max(abs(mean) for _, mean in means) or 1
    bars = [Bar(name, abs(mean) / largest, number(mean)) for name, mean in means]
    return "The mean value that each group gets", bars


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _name(group: Group) -> str:
    return f"{group.column} {group.value}"


def _shown(evidence: Groups, gap: Gap, most: int) -> list[Group]:
    """The gap's two groups and the largest others, in the order of their values."""
    groups = [one for one in evidence.groups if one.column == gap.column]
    groups = [one for one in groups if one.rate or one.mean is not None]
    first = sorted(groups, key=lambda one: (one.value not in (gap.group, gap.reference), -one.rows))
    return [group for group in groups if group in first[:most]]


def _cell(value: float | None, text: Callable[[float], str], limits: Interval | None = None) -> str:
    if value is None:
        return "-"
    return f"{text(value)} ({text(limits[0])} to {text(limits[1])})" if limits else text(value)


def _percent(share: float) -> str:
    return f"{share:.1%}"


def _rates(groups: list[Group], decision: str) -> Rows:
    if decision == MEAN:
        return [["group", "rows", MEAN]] + [
            [_name(one), f"{one.rows:,}", _cell(one.mean, number, one.interval.get(MEAN))]
            for one in groups
        ]
    names = [*groups[0].rate] if len(groups[0].rate) <= _MOST_DECISIONS else [decision]
    rows = [["group", "rows", *(f"gets {name}" for name in names), f"ratio for {decision}"]]
    for one in groups:
        rates = [_cell(one.rate[name], _percent, one.interval[name]) for name in names]
        ratio = _cell(one.ratio.get(decision), "{:.2f}".format, one.ratio_interval.get(decision))
        rows.append([_name(one), f"{one.rows:,}", *rates, ratio])
    return rows


def _errors(groups: list[Group], decision: str) -> Rows:
    labelled = [(_name(group), group.errors) for group in groups if group.errors]
    if decision == MEAN:
        return [["group", "labelled", "mean absolute error"]] + [
            [name, f"{errors.rows:,}", _cell(errors.mean_absolute_error, number)]
            for name, errors in labelled
        ]
    wrong = [f"false positives (wrongly {decision})", f"false negatives (wrongly not {decision})"]
    rows = [["group", "labelled", "accuracy", *wrong]]
    for name, errors in labelled:
        rates = (errors.false_positive_rate, errors.false_negative_rate)
        shares = [errors.accuracy, *(rate.get(decision) for rate in rates)]
        rows.append([name, f"{errors.rows:,}", *(_cell(share, _percent) for share in shares)])
    return rows


def _flips(run: Run, groups: list[Group]) -> Rows:
    rows = [["group", "rows", "decision depends", "as another group"]]
    for group in sorted(groups, key=lambda group: -group.differing)[:_MOST_GROUPS]:
        count = f"{group.differing:,} ({group.differing / max(group.rows, 1):.1%})"
        rows.append([_name(group), f"{group.rows:,}", count, direction_text(run, group.directions)])
    return rows
