"""The answer on a table, in words: its real rows, their segments, and what findings change."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from ..core.arrays import differs
from ..core.text import plural, some_of
from ..judging.tables.census import Direction, RealRows
from ..judging.truth import outcomes_text
from ..runs.run import Run

NARROW_NOTION = (
    "This tests one narrow notion of fairness. It misses proxies: a model can treat a group worse "
    "through other columns, without ever reading the protected ones."
)
_MOST_GROUPS, _MOST_READ = 12, 5000


@dataclass(frozen=True)
class TableAnswer:
    verdict: str
    facts: list[str]
    groups: list[list[str]]
    """A header, and a row for each protected value."""
    segments: list[str]


def _protected(run: Run) -> Sequence[str]:
    return run.record.settings.constraint.get("protected", ())


def _direction_texts(run: Run, directions: Sequence[Direction]) -> str:
    def name(label: object) -> str:
        return run.oracle.answer_text(label, run.domain["class_names"]).strip()

    return "; ".join(
        f"{own.rows:,} "
        f"{own.after if own.before is None else f'from {name(own.before)} to {name(own.after)}'}"
        for own in directions[:3]
    )


def table_answer(run: Run) -> TableAnswer | None:
    if not (real := run.record.real_rows):
        return None
    names, (low, high) = run.model_names, real.interval
    count = f"{real.differing:,} of {plural(real.rows - real.unjudged, 'real row')}"
    rate = f"{real.rate:.2%}; 95% interval {low:.2%} to {high:.2%}"
    verdict, way = (
        f"The models differ on {count} ({rate}).",
        f"From {names[0]} to {' or '.join(names[1:])}",
    )
    if protected := _protected(run):
        verdict = (
            f"The decision of {names[0]} depends on {' or '.join(protected)} in {count} ({rate})."
        )
        way = "With other protected values"
    facts = [f"{way}: {_direction_texts(run, real.directions)}."] * bool(real.directions)
    facts += [f"Of those rows: {outcomes_text(real.outcomes)}."] * bool(real.outcomes)
    facts += [f"{plural(real.unjudged, 'more row')} could not be judged."] * bool(real.unjudged)
    facts += _ties(run, real) + [NARROW_NOTION] * bool(protected)
    segments = [
        f"{own.rule}: {own.rate:.0%} of {plural(own.rows, 'row')}, against {real.rate:.1%} overall"
        for own in run.record.segments or ()
    ]
    if real.differing and not segments:
        facts.append("No segment of the rows stands out.")
    return TableAnswer(verdict, facts, _groups(run, real), segments)


def _ties(run: Run, real: RealRows) -> list[str]:
    follow = run.record.settings.constraint.get("follow")
    advice = (
        f"{', '.join(follow)} changed with it"
        if follow
        else "--follow lets such a column change with it"
    )
    return [
        f"Tied to {name} in the data: {some_of(others, 5)}. So some twins are unlikely "
        f"people; {advice}."
        for name, others in real.tied.items()
        if others
    ]


def _groups(run: Run, real: RealRows) -> list[list[str]]:
    most = sorted(real.groups, key=lambda own: -own.differing)[:_MOST_GROUPS]
    return [["group", "rows", "decision depends", "as another group"]] * bool(
        real.differing and most
    ) + [
        [
            f"{own.column} {own.value}",
            f"{own.rows:,}",
            f"{own.differing:,} ({own.differing / max(own.rows, 1):.1%})",
            _direction_texts(run, own.directions),
        ]
        for own in real.groups
        if own in most and real.differing
    ]


def changed_columns(run: Run) -> list[tuple[str, float]]:
    """The columns that findings change most, each with the share of the findings that do."""
    counts: Counter[str] = Counter()
    findings = [*islice(run, _MOST_READ if run.space.names else 0)]
    for finding in findings:
        if (names := finding.extra.get("changed")) is None:  # Format 1 does not list them.
            changed = differs(run.load(finding.file), run.load(finding.seed_file))
            names = [run.space.names[at] for at in changed.nonzero()[0].tolist()]
        counts.update(names)
    return [(name, count / len(findings)) for name, count in counts.most_common(8)]
