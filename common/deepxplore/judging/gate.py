"""The gate. Methods only propose; this is the one place that decides what is a finding."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..constraints import Constraint
from ..core import reasons
from ..core.arrays import Array, any_in_row, differs
from ..models.base import Model
from ..spaces.base import WASHING_RULE
from .batch import ALREADY_DISAGREED, FOUND, NOT_FOUND, Batch, Outcome
from .claims import Claim
from .tracker import Tracker

ANSWER_FIELDS = ("outputs", "seed_outputs")
MOST_LISTED_VALUES = 256
"""Larger answers than this, per model, stay arrays and get a file of their own."""


def plain(value: Any) -> Any:
    """Arrays as JSON values. JSON has no NaN or infinity, so those become text."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


class Gate:
    """Rounds a proposal, runs the models on it again, and applies the claim and validity rules."""

    def __init__(self, claim: Claim, constraint: Constraint, rule: int = WASHING_RULE) -> None:
        """`rule` is the version of the rule on washed-out pictures."""
        self.claim = claim
        self.models = claim.models
        self.constraint = constraint
        self.transforms = constraint.transforms()
        self._rule = rule
        several = len(self.models) > 1 and claim.scores_by_model
        costly = any(model.batching.costly for model in self.models)
        self.asks_in_turn = several and costly and claim.oracle.decides_at_boundaries
        """Whether to look for one model's change of answer, and only then to ask the others."""

    def scores(self, inputs: Array, *, alone: bool = False) -> Array:
        return self.claim.scores(inputs, alone=alone)

    def measure(
        self, inputs: Array, tracker: Tracker, *, real: bool = False
    ) -> tuple[Array, dict[int, Array]]:
        """The scores of each input alone, and the neurons that count for coverage."""
        if self.claim.scores_by_model:
            return tracker.measure(self.models, inputs)
        values = tracker.measure(self.models, inputs)[1] if tracker.findings else {}
        return self.claim.scores(inputs, alone=True, real=real), values

    def settled_scores(self, batch: Batch[Any], inputs: Array) -> Array:
        """Scores in a batch, except that what seems a finding is run again alone."""
        scores = self.scores(inputs)
        if not all(model.batching.independent for model in self.models):
            rows = self.claim.holds(batch, inputs, scores, safely=True)
            scores[:, rows] = self.scores(inputs[rows], alone=True)
        return scores

    def washed_out(self, seeds: Array, inputs: Array) -> Array:
        return self.constraint.space.washed_out(seeds, inputs, self._rule)

    def invalid(self, batch: Batch[Any], inputs: Array) -> dict[str, Array]:
        """For each validity rule: what to say of an input that breaks it, and which inputs do."""
        return {
            "breaks the constraint": ~self.constraint.allows(batch.seeds, inputs),
            "is not what its transform gives": ~self._follows(batch, inputs),
            "is washed out": self.washed_out(batch.seeds, inputs),
        }

    def _follows(self, batch: Batch[Any], inputs: Array) -> Array:
        if not self.transforms:
            return np.ones(len(batch), bool)
        follows, space = self.transforms.within_limits(batch.amounts), self.constraint.space
        seeds, inputs = batch.seeds[follows], inputs[follows]
        again = self.transforms.apply(seeds, batch.amounts[follows])
        follows[follows] = space.form.reproduced(seeds, inputs, again)
        return follows

    def accepts(self, batch: Batch[Any], inputs: Array, scores: Array) -> Array:
        """The verdict on inputs that the constraint has rounded, given their scores."""
        holds = self.claim.holds(batch, inputs, scores, safely=True)
        holds[holds] = ~self.washed_out(batch.seeds[holds], inputs[holds])
        return holds

    def screen(
        self, batch: Batch[Any], *, keep_shown: bool = False
    ) -> tuple[Batch[Any], list[Outcome]]:
        """The seeds to search, and the outcomes of those that need no search."""
        failed = self.claim.failed(batch.seed_scores)
        shown = self.claim.shown_by_seeds(batch) & (not keep_shown)
        outcomes = [self.miss(batch, row, reasons.MODEL_FAILED) for row in np.flatnonzero(failed)]
        before = batch[shown]
        twins = self.claim.twins(before.seeds, real=True) if before else None
        for row, facts in enumerate(self._describe(before)):
            outcomes.append(
                Outcome(int(before.tasks[row]), ALREADY_DISAGREED, facts, before.seeds[row])
            )
            outcomes[-1].twin = None if twins is None else twins[row]
        return batch[~failed & ~shown], outcomes

    def shrink(self, batch: Batch[Any], rows: Array) -> None:
        """Of costly classifiers, only those that left the seed's answer are run, if that serves."""
        # Of a transform only the amounts could change, and those are the method's to choose.
        if self.transforms or not len(rows):
            return
        some = batch[rows]
        some.inputs = self.constraint.finish(some.seeds, some.inputs)
        if self.asks_in_turn:
            oracle, scores = self.claim.oracle, self.scores(some.inputs, alone=True)
            moved = oracle.answers(scores) != oracle.answers(some.seed_scores)
            moved = moved.reshape(*scores.shape[:2], -1).any(axis=2) | self.claim.failures(scores)
            small = self._shrunk(some, partial(self._of_moved, some, moved))
            holds = self.accepts(some, small, self.scores(small, alone=True))
            batch.inputs[rows[holds]], rows, some = small[holds], rows[~holds], some[~holds]
        if len(rows):
            batch.inputs[rows] = self._shrunk(some, lambda _, x: self.scores(x, alone=True))

    def _of_moved(self, batch: Batch[Any], moved: Array, rows: Array, inputs: Array) -> Array:
        scores = batch.seed_scores[:, rows]
        for model, asked, result in zip(self.models, moved[:, rows], scores, strict=True):
            result[asked] = model.scores(inputs[asked], alone=True)
        return scores

    def _shrunk(self, batch: Batch[Any], scores: Callable[[Array, Array], Array]) -> Array:
        def passes(rows: Array, proposals: Array) -> Array:
            if not len(rows):
                return np.zeros(0, bool)
            some = batch[rows]
            inputs = self.constraint.finish(some.seeds, proposals)
            return self.accepts(some, inputs, scores(rows, inputs))

        return self.constraint.shrink(batch.seeds, batch.inputs, passes)

    def judge(self, batch: Batch[Any], tracker: Tracker) -> list[Outcome]:
        """Decide afresh on the exact values to be saved. Findings add to the coverage."""
        inputs = self.constraint.finish(batch.seeds, batch.inputs)
        scores, values = self.measure(inputs, tracker)
        twins, space = self.claim.twins(inputs), self.constraint.space
        passed = self.claim.holds(batch, inputs, scores, safely=True)
        passed &= any_in_row(changed := differs(inputs, batch.seeds))
        for broken in self.invalid(batch, inputs).values():
            passed &= ~broken
        tracker.add_findings(values, passed)
        missed = np.flatnonzero(~passed)
        outcomes = [self.miss(batch, row, self.claim.missed, inputs[row]) for row in missed]
        described = self._describe(batch[passed], scores[:, passed])
        for row, facts in zip(np.flatnonzero(passed), described, strict=True):
            seed, finding = batch.seeds[row], inputs[row]
            facts.update(
                iterations=int(batch.iterations[row]), distance=space.distances(seed, finding)
            )
            if self.transforms:
                facts["transform"] = self.transforms.named(batch.amounts[row])
            if space.names:
                facts["changed"] = [space.names[at] for at in np.flatnonzero(changed[row]).tolist()]
            task, twin = int(batch.tasks[row]), None if twins is None else twins[row]
            outcomes.append(Outcome(task, FOUND, facts, seed, finding, finding, twin))
        return outcomes

    def miss(
        self, batch: Batch[Any], row: int | np.intp, reason: str, proposal: Array | None = None
    ) -> Outcome:
        facts: dict[str, Any] = {"reason": reason, "iterations": int(batch.iterations[row])}
        if reason == reasons.MODEL_FAILED:
            facts["detail"] = _cause(self.models)
        facts.update(self.claim.miss_fields(batch, row))
        if (answers := self.claim.single_answers(batch.seed_scores[:, row, None])) is not None:
            facts["seed_outputs"] = plain(answers[:, 0])
        return Outcome(int(batch.tasks[row]), NOT_FOUND, facts, proposal=proposal)

    def _describe(self, batch: Batch[Any], scores: Array | None = None) -> list[dict[str, Any]]:
        """The lines of findings with these scores, or without them of the seeds themselves."""
        if not len(batch):
            return []
        with np.errstate(all="ignore"):
            fields = (
                self.claim.seed_fields(batch)
                if scores is None
                else self.claim.fields(batch, scores)
            )
            # For readers alone. A replay does not compare it, since the lower places often tie.
            top = None if scores is None else self.claim.oracle.top(scores)
        if top is not None and np.isfinite(top).all():
            fields["top"] = top.swapaxes(0, 1)
        large = ANSWER_FIELDS if np.size(fields["outputs"][0][0]) > MOST_LISTED_VALUES else ()
        columns = (field if name in large else plain(field) for name, field in fields.items())
        rows = zip(*columns, strict=True)
        lines = [{"kind": self.claim.kind, **dict(zip(fields, row, strict=True))} for row in rows]
        failures = self.claim.failures(batch.seed_scores if scores is None else scores).T
        for row in np.flatnonzero(failures.any(axis=1)):
            failed = np.flatnonzero(failures[row]).tolist()
            lines[row].update(failed=failed, detail=_cause([self.models[at] for at in failed]))
            if fields["outputs"].ndim == 2:  # The top class of NaNs is no answer.
                for name in ANSWER_FIELDS if scores is None else ["outputs"]:
                    answers = enumerate(lines[row][name])
                    lines[row][name] = ["nan" if at in failed else answer for at, answer in answers]
        return lines


def _cause(models: Sequence[Model]) -> str:
    return "; ".join(
        f"{model.name}: {model.batching.last_error or 'NaN or infinite output'}" for model in models
    )
