"""Does a model's decision depend on protected columns, and do their groups fare alike?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np

from ...constraints import Constraint, Features, TwinRecords
from ...constraints.records.relations import Relations
from ...constraints.records.twins import positions, protected_columns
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
from .columns import are_withheld, columns_in_table, ignores
from .evidence import weigh_groups
from .groups import read_groups
from .words import fairness_answer

FAIRNESS_METHODS = ("guided", "symbolic", "random")
_PROBED_ROWS, _SEEDS_IF_IGNORED = 2000, 200


@dataclass(frozen=True)
class FairnessQuestion(RobustnessQuestion):
    protected: Sequence[str] = ()
    follow: Sequence[str] = ()
    favourable: str | None = None
    name = "fairness"

    def with_defaults(self, request: Request) -> Request:
        if not any(names_in(self.protected)):
            raise InputError("Name at least one protected column.")
        method = request.method["name"] if isinstance(request.method, dict) else request.method
        if getattr(method, "name", method) not in FAIRNESS_METHODS:
            raise InputError(f"For fairness, choose a method from {', '.join(FAIRNESS_METHODS)}.")
        audited = columns_in_table(request, [*self.protected, *self.follow])
        return replace(request, criterion=None, keep_columns=[*request.keep_columns, *audited])

    def fit(self, request: Request, models: Sequence[Model], seeds: Seeds) -> Request:
        """Where the model ignores the protected columns, a short search is enough to confirm it."""
        space = seeds.space
        if not space.has_columns or space.parts:
            return request
        rows = seeds.spread(_PROBED_ROWS)
        columns = protected_columns(self.protected, space, rows)[0] + positions(self.follow, space)
        if are_withheld(space, columns) and isinstance(request.method, str):
            request = replace(request, settings={"iterations": 1, **request.settings})
        if not request.max_seeds and ignores(models[0], rows, columns):
            return replace(request, max_seeds=_SEEDS_IF_IGNORED)
        return request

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
        evidence = super().weigh_rows(setup, census)
        groups = msgspec.to_builtins(weigh_groups(setup, census, self.favourable, self.follow))
        return evidence | {"real_rows": msgspec.to_builtins(evidence["real_rows"]) | groups}

    def answer(self, run: Run) -> Answer:
        answer = fairness_answer(run, self.follow, super().answer(run))
        if not run.counts["found"]:
            return answer
        remark = f"{distinct_findings(run):,} of those rows are no near copies of another."
        return replace(answer, remarks=[remark, *answer.remarks])

    def to_dict(self, run: Run) -> dict[str, Any]:
        real = real_rows(run)
        assert real
        counts = {"seeds": real.rows, "discriminated": real.differing, "found": run.counts["found"]}
        recorded = {key: run.info[key] for key in ("real_rows", "segments", "complete")}
        counts["distinct"] = distinct_findings(run)
        groups = msgspec.to_builtins(read_groups(run))
        audit = {key: groups[key] for key in ("groups", "gaps", "favourable")}
        return counts | audit | recorded | {"run": str(run.folder)}

    def all_clear(self, run: Run) -> bool:
        """The groups must also have been compared, and none be clearly worse off."""
        gaps = read_groups(run).gaps
        return super().all_clear(run) and bool(gaps) and not any(gap.clear for gap in gaps)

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
