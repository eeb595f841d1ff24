"""The interface of a question. By itself, it asks only what the search finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..constraints import Constraint
from ..core.arrays import Array
from ..judging.batch import NOT_FOUND, UNREADABLE, Outcome
from ..judging.claims import Claim
from ..methods import METHODS, Method
from ..models.base import Model
from ..models.loading import Loaded
from ..oracles import Oracle
from ..readers.seeds import Seeds
from ..report.answer import Answer, search_answer
from ..report.summary import Summary, summarise
from ..runs.run import Finding, Run
from ..spaces import Space
from ..spec import Request, Setup

Annotator = Callable[[Sequence[Outcome]], None]
"""Adds to the facts of outcomes before they are written."""


class Searched(NamedTuple):
    """`stopped` says why the search was cut short, if it was."""

    outcomes: Sequence[Outcome]
    stopped: str | None


Search = Callable[[], Searched]


@dataclass(frozen=True)
class Question:
    """Its fields are its settings, which a run stores. The methods come in the order of a run."""

    name: ClassVar[str] = "search"
    compares_copies: ClassVar[bool] = False
    """Whether the later models are copies of the first, which then says what outputs mean."""
    needs_changes: ClassVar[bool] = True
    """Whether it is about what the search finds. If not, all inputs may be fixed."""
    searches: ClassVar[bool] = True
    """If not, a time limit and workers would do nothing, and are refused."""
    needs_outcomes: ClassVar[bool] = False
    """Whether the search gives every outcome. A resumed run then searches from the start."""

    def with_defaults(self, request: Request) -> Request:
        """Before anything is loaded. Raises if the request does not suit."""
        return request

    def adjust_models(self, models: list[Loaded], request: Request) -> list[Loaded]:
        return models

    def suited(self, space: Space) -> "Question":
        """This question, or a form of it for such seeds."""
        return self

    def fit(self, request: Request, models: Sequence[Model], seeds: Seeds) -> Request:
        """With the defaults that depend on the models."""
        return request

    def adjust_constraint(self, constraint: Constraint, seeds: Seeds) -> Constraint:
        return constraint

    def claim(
        self, method: Method | type[Method], models: int, oracle: Oracle | type[Oracle]
    ) -> type[Claim]:
        """What a finding must show."""
        return method.claim.suited(models, oracle)

    def survey(self, setup: Setup) -> dict[str, Any]:
        """The evidence that comes before the search, as fields of run.json."""
        return {}

    def annotators(self, setup: Setup) -> list[Annotator]:
        return []

    def pursue(self, setup: Setup, folder: Path, search: Search) -> dict[str, Any]:
        """Runs the search, unless the answer is known without it. Returns more such fields."""
        search()
        return {}

    def claim_of(self, run: Run) -> type[Claim]:
        method = METHODS.get(run.record.settings.method["name"], Method)
        return self.claim(method, len(run.model_names), run.oracle)

    def summary(self, run: Run) -> Summary:
        return summarise(run, self.claim_of(run))

    def answer(self, run: Run) -> Answer:
        """For the console, the page and the Markdown."""
        return search_answer(run, self.summary(run))

    def to_dict(self, run: Run) -> dict[str, Any]:
        """For --json."""
        keys, summary = ("complete", "counts", "seconds", "coverage", "data"), self.summary(run)
        data = {"run": str(run.folder)}
        data |= {key: run.info[key] for key in keys}
        return data | {k: getattr(summary, k) for k in ("dissenters", "outside_data", "warnings")}

    def passed(self, run: Run) -> bool:
        """Whether the command exits with status 0, unless a --fail-on flag asks for more."""
        return run.counts["seeds"] > 0

    def all_clear(self, run: Run) -> bool:
        """Whether every seed was read and searched to the end, and no difference was seen."""
        clean = 0 < run.counts[NOT_FOUND] == run.counts["seeds"] and UNREADABLE not in run.counts
        return clean and run.complete and not run.unjudged

    def examples(self, run: Run, models: Sequence[Model]) -> tuple[Array, Array]:
        """The findings with a class each, to train on."""
        return run.space.from_given(run.inputs()), np.array(
            [_best_label(finding) for finding in run]
        )


def _best_label(finding: Finding) -> Any:
    """The true one, or else the majority's, or else the answer on the seed."""
    choices = (finding.extra.get("label"), finding.majority, finding.seed_outputs[0])
    return next(choice for choice in choices if choice is not None)
