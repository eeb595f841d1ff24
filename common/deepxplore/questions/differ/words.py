"""The answer on a table, in words: its real rows, their segments, and what findings change."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from ...core.text import plural
from ...judging.truth import outcomes_text
from ...report.answer import MOST_BARS, Answer, Bar
from ...runs.run import Run
from .census import Direction, RealRows, segments

_MOST_READ = 5000


def direction_text(run: Run, directions: Sequence[Direction]) -> str:
    def name(label: object) -> str:
        return run.oracle.answer_text(label, run.domain["class_names"]).strip()

    def way(one: Direction) -> object:
        return one.after if one.before is None else f"from {name(one.before)} to {name(one.after)}"

    return "; ".join(f"{one.rows:,} {way(one)}" for one in directions[:3])


def rate_text(real: RealRows) -> str:
    low, high = real.interval
    return (
        f"{real.differing:,} of {plural(real.rows - real.unjudged, 'real row')} "
        f"({real.rate:.2%}; 95% interval {low:.2%} to {high:.2%})"
    )


def segment_texts(run: Run, real: RealRows) -> list[str]:
    return [
        f"{one.rule}: {one.rate:.0%} of {plural(one.rows, 'row')}, against {real.rate:.1%} overall"
        for one in segments(run)
    ]


def table_answer(run: Run, real: RealRows, search: Answer) -> Answer:
    names, facts, rules = run.model_names, [], segment_texts(run, real)
    if real.directions:
        way = f"From {names[0]} to {' or '.join(names[1:])}" if names[1:] else "Their twins go"
        facts.append(f"{way}: {direction_text(run, real.directions)}.")
    if real.outcomes:
        facts.append(f"Of those rows: {outcomes_text(real.outcomes)}.")
    if real.unjudged:
        facts.append(f"{plural(real.unjudged, 'more row')} could not be judged.")
    if real.differing and not rules:
        facts.append("No segment of the rows stands out.")
    rates = [("all rows", real.rate), *((one.rule, one.rate) for one in segments(run))]
    return replace(
        search,
        title=f"The models differ on {rate_text(real)}.",
        facts=facts,
        caption="The share of real rows on which the models differ",
        bars=[Bar(label, rate, f"{rate:.1%}") for label, rate in rates[:MOST_BARS]],
        tables=[["Where it happens most:", *(f"  {rule}" for rule in rules)]] if rules else [],
    )


def changed_columns(run: Run) -> list[tuple[str, float]]:
    """The columns that findings change most, each with the share of the findings that do."""
    findings = [*islice(run, _MOST_READ if run.space.names else 0)]
    counts = Counter(name for finding in findings for name in finding.extra.get("changed", ()))
    return [(name, count / len(findings)) for name, count in counts.most_common(8)]
