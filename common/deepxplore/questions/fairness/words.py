"""The answer of `fairness`, in words."""

from collections.abc import Sequence
from dataclasses import replace

from ...core.text import some_of
from ...report.answer import MOST_BARS, Answer, Bar
from ...report.console import table
from ...runs.run import Run
from ..differ.census import real_rows
from ..differ.words import direction_text, rate_text
from .groups import read_groups

_NARROW_NOTION = (
    "This tests one narrow notion of fairness. It misses proxies: a model can treat a group worse "
    "through other columns, without ever reading the protected ones."
)
_MOST_GROUPS = 12


def fairness_answer(
    run: Run, protected: Sequence[str], follow: Sequence[str], answer: Answer
) -> Answer:
    real, evidence = real_rows(run), read_groups(run)
    assert real
    advice = "--follow lets such a column change with it"
    advice = f"{', '.join(follow)} changed with it" if follow else advice
    ties = [
        f"Tied to {name} in the data: {some_of(others, 5)}. So some twins are unlikely people; "
        f"{advice}."
        for name, others in evidence.tied.items()
        if others
    ]
    rates = [("all rows", real.rate)]
    rows = [["group", "rows", "decision depends", "as another group"]]
    for group in sorted(evidence.groups, key=lambda group: -group.differing)[:_MOST_GROUPS]:
        name, rate = f"{group.column} {group.value}", group.differing / max(group.rows, 1)
        rates.append((name, rate))
        directions = direction_text(run, group.directions)
        rows.append([name, f"{group.rows:,}", f"{group.differing:,} ({rate:.1%})", directions])
    answer = replace(
        answer,
        title=f"The decision of {run.model_names[0]} depends on {' or '.join(protected)} in "
        f"{rate_text(real)}.",
        facts=[*answer.facts, *ties, _NARROW_NOTION],
        caption="The share of real rows whose decision depends on a protected column",
        bars=[Bar(label, rate, f"{rate:.1%}") for label, rate in rates[:MOST_BARS]],
    )
    if not real.differing:
        return answer
    sections = [("fairness/section.html", {"groups": rows}), *answer.sections]
    return replace(answer, tables=[table(rows), *answer.tables], sections=sections)
