"""What a run found, in a sentence, a few facts and one chart. Each kind of run has its own."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..judging.batch import ALREADY_DISAGREED, FOUND, NOT_FOUND
from ..runs.run import Run
from . import check, coverage, robustness
from .summary import Summary
from .tables import table_answer

_MOST_BARS = 6


class Bar(NamedTuple):
    label: str
    share: float
    text: str


@dataclass(frozen=True)
class Answer:
    title: str
    facts: list[str]
    caption: str = ""
    bars: list[Bar] = field(default_factory=list)


def _bar(label: str, count: int, total: int) -> Bar:
    return Bar(label, count / max(total, 1), f"{count:,} ({count / max(total, 1):.0%})")


def answer_of(run: Run, summary: Summary) -> Answer:
    searched = f"{summary.headline} {summary.change}".strip()
    if own := run.check:
        facts = [
            check.why_it_failed(own),
            *(f"{label}: {text}." for label, text in check.facts(own)),
        ]
        equal = round((own.agreement or 0) * own.seeds)
        bars = [_bar("equal", equal, own.seeds), _bar("different", own.seeds - equal, own.seeds)]
        caption = "The two models' answers on the seeds"
        return Answer(
            check.headline(own), [*filter(None, facts)], caption, bars * (own.agreement is not None)
        )
    if reach := coverage.reach(run):
        bars = [_bar(label, count, reach.total) for label, count in reach.parts.items()]
        return Answer(
            reach.verdict, [searched, *reach.facts], f"The {reach.total:,} {reach.noun}", bars
        )
    labelled = run.robustness
    judged = (
        [robustness.verdict(run, labelled), *robustness.facts(run, labelled)] if labelled else []
    )
    if table := table_answer(run):
        return Answer(table.verdict, [*table.facts, *judged, searched], *_rates(run))
    if judged:
        return Answer(judged[0], [*judged[1:], searched], *_robustness(run))
    counts = run.counts
    labels = {
        FOUND: "gave a finding",
        ALREADY_DISAGREED: "already differed",
        NOT_FOUND: "gave no finding",
    }
    bars = [
        _bar(labels[key], counts[key], counts["seeds"])
        for key in labels
        if counts[key] or key == FOUND
    ]
    noun = "searches" if run.record.settings.visits_per_seed > 1 else "seeds"
    return Answer(
        summary.headline,
        [summary.change] * bool(summary.change),
        f"What became of the {noun}",
        bars,
    )


def _rates(run: Run) -> tuple[str, list[Bar]]:
    real = run.record.real_rows
    assert real
    groups = sorted(real.groups, key=lambda own: -own.rows)
    rates = [(f"{own.column} {own.value}", own.differing / max(own.rows, 1)) for own in groups]
    rates = [
        ("all rows", real.rate),
        *(rates or [(own.rule, own.rate) for own in run.record.segments or ()]),
    ]
    what = (
        "whose decision depends on a protected column"
        if real.groups
        else "on which the models differ"
    )
    bars = [Bar(label, rate, f"{rate:.1%}") for label, rate in rates[:_MOST_BARS]]
    return f"The share of real rows {what}", bars


def _robustness(run: Run) -> tuple[str, list[Bar]]:
    own, names = run.robustness, run.model_names
    assert own
    if not own.curves:
        pairs = zip(names, own.untouched, strict=True)
        return "Accuracy on the untouched seeds", [
            Bar(n, share, f"{share:.1%}") for n, share in pairs
        ]
    bars = [
        Bar(
            f"{curve.title}, {robustness.amount_text(curve.amounts[-1], curve.unit)}"
            + f": {name}" * (len(names) > 1),
            shares[-1],
            f"{shares[-1]:.0%}",
        )
        for curve in robustness.worst_first(own)[: max(1, _MOST_BARS // len(names))]
        for name, shares in zip(names, curve.shares, strict=True)
    ]
    return (
        f"{robustness.measure(own).capitalize()} at the limits of the worst conditions",
        bars,
    )
