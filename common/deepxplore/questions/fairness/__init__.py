"""Does a model's decision depend on protected columns?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from ...constraints import Constraint, Features, TwinRecords
from ...constraints.records.relations import Relations
from ...core.arrays import Array, softmax
from ...core.errors import InputError
from ...core.parts import setting_names
from ...core.text import names_in
from ...judging.claims import Claim
from ...methods import Method
from ...models.base import Model
from ...oracles import Oracle
from ...readers.seeds import Seeds
from ...report.answer import Answer
from ...runs.run import Run
from ...spec import Request, Setup
from ..differ.census import Census, real_rows
from ..robustness import RobustnessQuestion
from .claim import Unequal
from .groups import protected_groups
from .words import fairness_answer

FAIRNESS_METHODS = ("guided", "symbolic", "random")


@dataclass(frozen=True)
class FairnessQuestion(RobustnessQuestion):
    protected: Sequence[str] = ()
    follow: Sequence[str] = ()
    name = "fairness"

    def with_defaults(self, request: Request) -> Request:
        if not any(names_in(self.protected)):
            raise InputError("Name at least one protected column.")
        method = request.method["name"] if isinstance(request.method, dict) else request.method
        if getattr(method, "name", method) not in FAIRNESS_METHODS:
            raise InputError(f"For fairness, choose a method from {', '.join(FAIRNESS_METHODS)}.")
        return replace(request, criterion=None)

    def adjust_constraint(self, constraint: Constraint, seeds: Seeds) -> Constraint:
        if not isinstance(constraint, Features):
            raise InputError(f"Fairness is tested on a table, which {seeds.source} is not.")
        settings = {name: getattr(constraint, name) for name in setting_names(constraint)}
        settings |= {
            "rules": constraint.declared,
            "protected": self.protected,
            "follow": self.follow,
        }
        return TwinRecords(**settings)

    def claim(
        self, method: Method | type[Method], models: int, oracle: Oracle | type[Oracle]
    ) -> type[Claim]:
        return Unequal

    def weigh_rows(self, setup: Setup, census: Census) -> dict[str, Any]:
        evidence, constraint = super().weigh_rows(setup, census), setup.problem.constraint
        assert isinstance(constraint, TwinRecords)
        groups = protected_groups(census, constraint.twins)
        return evidence | {"real_rows": msgspec.to_builtins(evidence["real_rows"]) | groups}

    def answer(self, run: Run) -> Answer:
        answer = fairness_answer(run, self.protected, self.follow, super().answer(run))
        if not run.counts["found"]:
            return answer
        remark = f"{distinct_findings(run):,} of those rows are no near copies of another."
        return replace(answer, remarks=[remark, *answer.remarks])

    def to_dict(self, run: Run) -> dict[str, Any]:
        real = real_rows(run)
        assert real
        counts = {"seeds": real.rows, "discriminated": real.differing, "found": run.counts["found"]}
        recorded = {key: run.info[key] for key in ("real_rows", "segments", "complete")}
        return counts | {"distinct": distinct_findings(run), **recorded, "run": str(run.folder)}

    def examples(self, run: Run, models: Sequence[Model]) -> tuple[Array, Array]:
        """A row and its twin get their true class, or else the one that they prefer together."""
        rows, twins = run.inputs(), np.stack([run.load(finding.twin_file or "") for finding in run])
        preferred = sum(softmax(models[0].scores(batch)) for batch in (rows, twins))
        pairs = zip(run, np.argmax(preferred, axis=1), strict=True)
        labels = [finding.extra.get("label", guess) for finding, guess in pairs]
        return np.concatenate([rows, twins]), np.tile(labels, 2)


def distinct_findings(run: Run) -> int:
    """Rows are near copies if all their unprotected columns fall into the same bins."""
    learnt = run.domain["constraint"]["learnt"]
    bins = Relations.from_config(learnt).bins(run.inputs())
    return len(np.unique(np.delete(bins, learnt["twins"]["columns"], axis=1), axis=0))
