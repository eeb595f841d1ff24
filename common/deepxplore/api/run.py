"""A run folder as users get it: its files, and its question's answer."""

import html
from functools import cached_property
from pathlib import Path

from ..questions import Question, question_of
from ..questions.check import CheckQuestion
from ..questions.check.record import CheckRecord
from ..questions.differ.census import RealRows
from ..questions.differ.segments import Segment
from ..questions.robustness.evidence import Robustness, no_regression, read_robustness
from ..report import write_report
from ..report.answer import Answer
from ..runs import run
from ..runs.records import RunRecord


class Record(RunRecord, frozen=True, kw_only=True):
    """run.json, with what the real rows of a table showed."""

    real_rows: RealRows | None = None
    segments: tuple[Segment, ...] = ()


class Run(run.Run):
    """The result of a search. It reads from its folder, which may be incomplete."""

    _record_type = Record

    @cached_property
    def question(self) -> Question:
        return question_of(self)

    @cached_property
    def answer(self) -> Answer:
        return self.question.answer(self)

    @property
    def all_clear(self) -> bool:
        """Whether every seed was read and searched to the end, and no difference was seen."""
        return self.question.all_clear(self)

    @cached_property
    def robustness(self) -> Robustness | None:
        """With labels or conditions: how well each model does, and where one is worse."""
        return read_robustness(self)

    @property
    def no_regression(self) -> bool:
        """Whether the run ended, on enough labelled seeds, with no model worse than the first."""
        return no_regression(self) and not self.info.get("unseen")

    @cached_property
    def check(self) -> CheckRecord | None:
        """The verdict, if the run was a check."""
        return (
            self.question.record(self.folder) if isinstance(self.question, CheckQuestion) else None
        )

    def write_report(self) -> Path:
        return write_report(self, self.answer)

    def _repr_html_(self) -> str:
        from ..report.page import render

        page = html.escape(render(self, self.answer, picture_bytes=2**20, most_rows=500))
        style = "width:100%;height:40rem;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
