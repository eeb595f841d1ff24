"""On which inputs do the models differ? For a table, its real rows answer first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ...judging.backstop import Unseen, unseen_differences
from ...judging.batch import ALREADY_DISAGREED, FOUND, Outcome
from ...report.answer import Answer
from ...report.examples import example
from ...report.summary import Summary, summarise
from ...runs.run import Run
from ...spec import Setup
from ..base import Annotator, Question, Search
from . import realism, words
from .census import Census, real_rows, segments, take_census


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
        space = setup.problem.constraint.space
        marks = space.is_picture and setup.problem.claim.marks_outliers
        return [partial(realism.mark, space)] if marks else []

    def pursue(self, setup: Setup, folder: Path, search: Search) -> dict[str, Any]:
        """With the backstop, if the run might otherwise pass."""
        stopped = search().stopped
        problem, seeds, run = setup.problem, setup.schedule.seeds, Run(folder)
        differ = run.counts[FOUND] or run.counts[ALREADY_DISAGREED]
        compares = len(problem.models) > 1 and problem.oracle.min_models > 1
        if stopped or setup.spec.dataset or not compares or (differ and setup.labels is None):
            return {}
        used = seeds if real_rows(run) else seeds.select(np.unique(setup.schedule.order))
        unseen = unseen_differences(problem.models, problem.oracle, used, problem.batch_size)
        return {"unseen": msgspec.to_builtins(unseen)}

    def summary(self, run: Run) -> Summary:
        summary = summarise(run, self.claim_of(run), counted_rows=bool(real_rows(run)))
        unseen = run.evidence("unseen", list[Unseen]) or ()
        return replace(summary, warnings=[*map(str, unseen), *summary.warnings])

    def answer(self, run: Run) -> Answer:
        answer = super().answer(run)
        if columns := words.changed_columns(run):
            most = ", ".join(f"{name} ({share:.0%})" for name, share in columns[:5])
            answer = replace(answer, remarks=[f"Changed most: {most}."])
        real = real_rows(run)
        rows = (x and example(run, x, x["answers"]) for x in (one.example for one in segments(run)))
        rules = [*zip(words.segment_texts(run, real), rows, strict=True)] if real else []
        section = ("differ/section.html", {"segments": rules, "columns": columns})
        answer = replace(answer, sections=[section])
        answer = words.table_answer(run, real, answer) if real else answer
        if unseen := run.evidence("unseen", list[Unseen]):
            return replace(answer, title=unseen[0].sentence)
        return answer

    def to_dict(self, run: Run) -> dict[str, Any]:
        rows = {
            key: run.info[key] for key in ("real_rows", "segments", "unseen") if key in run.info
        }
        return super().to_dict(run) | rows

    def all_clear(self, run: Run) -> bool:
        real = real_rows(run)
        differs = run.info.get("unseen") or (real and real.differing + real.unjudged)
        return super().all_clear(run) and not differs
