"""On which inputs do the models differ? For a table, its real rows answer first."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec

from ...report.answer import Answer
from ...report.summary import Summary, summarise
from ...runs.run import Run
from ...spec import Setup
from ..base import Annotator, Question
from . import words
from .census import Census, real_rows, take_census
from .outliers import Outliers


@dataclass(frozen=True)
class Differ(Question):
    name = "differ"

    def survey(self, setup: Setup) -> dict[str, Any]:
        claim, seeds = setup.problem.gate().claim, setup.schedule.seeds
        is_table = seeds.space.has_columns and not seeds.space.parts and not setup.spec.dataset
        if not (is_table and claim.counts_real_rows and claim.oracle.needs_finite_scores):
            return {}
        return msgspec.to_builtins(self.weigh_rows(setup, take_census(claim, seeds)))

    def weigh_rows(self, setup: Setup, census: Census) -> dict[str, Any]:
        return {"real_rows": census.real_rows(), "segments": census.segments()}

    def annotators(self, setup: Setup) -> list[Annotator]:
        problem, schedule = setup.problem, setup.schedule
        if not problem.claim.marks_outliers:
            return []
        outliers = Outliers.calibrated(problem.models, schedule.seeds, len(schedule.order))
        return [outliers.mark] if outliers else []

    def summary(self, run: Run) -> Summary:
        return summarise(run, self.claim_of(run), counted_rows=bool(real_rows(run)))

    def answer(self, run: Run) -> Answer:
        answer = super().answer(run)
        if columns := words.changed_columns(run):
            most = ", ".join(f"{name} ({share:.0%})" for name, share in columns[:5])
            answer = replace(answer, remarks=[f"Changed most: {most}."])
        real = real_rows(run)
        segments = words.segment_texts(run, real) if real else []
        section = ("differ/section.html", {"segments": segments, "columns": columns})
        answer = replace(answer, sections=[section])
        return words.table_answer(run, real, answer) if real else answer

    def to_dict(self, run: Run) -> dict[str, Any]:
        rows = {key: run.info[key] for key in ("real_rows", "segments") if key in run.info}
        return super().to_dict(run) | rows

    def all_clear(self, run: Run) -> bool:
        real = real_rows(run)
        return super().all_clear(run) and not (real and real.differing + real.unjudged)
