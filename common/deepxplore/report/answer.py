"""What a run found, as the console, the page and the Markdown take it from a question."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..judging.batch import ALREADY_DISAGREED, FOUND, NOT_FOUND
from ..runs.run import Run
from .coverage import reach
from .summary import Summary

MOST_BARS = 6
Section = tuple[str, dict[str, Any]]
"""A template under questions/, and what it reads."""


class Bar(NamedTuple):
    label: str
    share: float
    text: str

    @classmethod
    def of(cls, label: str, count: int, total: int) -> "Bar":
        return cls(label, count / max(total, 1), f"{count:,} ({count / max(total, 1):.0%})")


@dataclass(frozen=True)
class Answer:
    """A sentence, a few facts and one chart.

    Attributes:
        figure: Takes the place of the bars on the page.
        tables: Blocks of lines, which the console shows where the page has `sections`.
        remarks: Lines that follow the search's counts on the console.
        roles: What to call each model, if they are not equals.
        text: All that the console shows, if the search's counts are no part of the answer.
    """

    summary: Summary
    title: str
    facts: list[str]
    caption: str
    bars: list[Bar]
    figure: Section | None = None
    sections: list[Section] = field(default_factory=list)
    tables: list[list[str]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    roles: tuple[str, ...] = ()
    text: list[str] = field(default_factory=list)

    @property
    def all_facts(self) -> list[str]:
        """With a last one on the search."""
        summary, leads = self.summary, self.title == self.summary.headline
        searched = summary.change if leads else f"{summary.headline} {summary.change}".strip()
        if self.text:
            return self.facts
        apart = [f"{name} in {count:,}" for name, count in summary.dissenters.items()]
        dissents = f"Of the findings, the model that stands apart is {', '.join(apart)}."
        has_dissents = leads and len(apart) > 1 and any(summary.dissenters.values())
        return [*self.facts, *filter(None, [searched, dissents * has_dissents])]


def search_answer(run: Run, summary: Summary) -> Answer:
    if covered := reach(run):
        bars = [Bar.of(label, count, covered.total) for label, count in covered.parts.items()]
        caption = f"The {covered.total:,} {covered.noun}"
        return Answer(summary, covered.verdict, covered.facts, caption, bars)
    counts = run.counts
    labels = {
        FOUND: "gave a finding",
        ALREADY_DISAGREED: "already differed",
        NOT_FOUND: "gave no finding",
    }
    shown = [key for key in labels if counts[key] or key == FOUND]
    # Counts only, since the headline's share leaves out the seeds that already differed.
    total = counts["seeds"]
    bars = [Bar(labels[key], counts[key] / max(total, 1), f"{counts[key]:,}") for key in shown]
    caption = f"What became of the {total:,} {summary.unit}"
    return Answer(summary, summary.headline, [], caption, bars)
