"""Where is a model brittle, and is the new one worse? It takes labels, conditions or both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ...core.boxes import Detections
from ...judging.batch import Outcome
from ...judging.precision import average_precision
from ...judging.truth import labeller
from ...report.answer import Answer
from ...runs.run import Run
from ...spec import Setup
from ..base import Annotator, Search
from ..differ import Differ
from ..differ.census import Census, real_rows
from . import charts, words
from .evidence import read_robustness, weigh
from .examples import read_examples, save_examples


@dataclass(frozen=True)
class RobustnessQuestion(Differ):
    name = "robustness"

    def survey(self, setup: Setup) -> dict[str, Any]:
        """For detectors with annotations, each one's mAP on the untouched seeds."""
        if setup.labels is None or setup.problem.oracle.task != "detection":
            return super().survey(setup)
        seeds, labels = setup.schedule.seeds, setup.labels
        known = [at for at in np.unique(setup.schedule.order) if isinstance(labels[at], dict)]
        each = (
            [model.scores(seeds.load([at]))[0] for at in known] for model in setup.problem.models
        )
        found = (
            [Detections.of_scores(row).boxes if row[0] > 0 else np.zeros((0, 6)) for row in rows]
            for rows in each
        )
        return {
            "map": msgspec.to_builtins(
                [average_precision([*labels[known]], boxes) for boxes in found]
            )
        }

    def weigh_rows(self, setup: Setup, census: Census) -> dict[str, Any]:
        evidence = super().weigh_rows(setup, census)
        if (labels := setup.labels) is None:
            return evidence
        known, answers = ~np.isnan(labels), census.answers[: len(setup.problem.models)]
        right = setup.problem.oracle.is_right(answers[:, known], labels[known])
        return evidence | {
            "real_rows": msgspec.structs.replace(
                evidence["real_rows"], outcomes=census.outcomes(labels)
            ),
            "robustness": weigh(right.T[..., None], (), None, labelled=True),
        }

    def annotators(self, setup: Setup) -> list[Annotator]:
        labels, position = setup.labels, setup.schedule.position
        if labels is None:
            return super().annotators(setup)
        label = labeller(setup.problem.oracle, lambda task: labels[position(task)])
        return [label, *super().annotators(setup)]

    def pursue(self, setup: Setup, folder: Path, search: Search) -> dict[str, Any]:
        fields = super().pursue(setup, folder, search)
        save_examples(setup, folder)
        return fields

    def answer(self, run: Run) -> Answer:
        answer = super().answer(run)
        if not (evidence := read_robustness(run)):
            return answer
        verdict, facts = words.verdict(run, evidence), words.facts(run, evidence)
        if real_rows(run):
            return replace(answer, facts=[*answer.facts, verdict, *facts])
        caption, bars = words.bars(run, evidence)
        examples = read_examples(run)
        context = charts.section(run, evidence, examples)
        tables = [
            words.condition_table(run, evidence),
            words.example_table(run, evidence, examples),
        ]
        return replace(
            answer,
            title=verdict,
            facts=facts,
            caption=caption,
            bars=bars,
            tables=tables if evidence.curves else [],
            sections=[("robustness/section.html", context), *answer.sections],
        )

    def to_dict(self, run: Run) -> dict[str, Any]:
        if not (evidence := read_robustness(run)):
            return super().to_dict(run)
        more = {
            "robustness": evidence,
            "regressions": evidence.regressions,
            "improvements": evidence.improvements,
            "examples": read_examples(run),
        } | ({"map": run.info["map"]} if "map" in run.info else {})
        return super().to_dict(run) | msgspec.to_builtins(more)
