"""The gate. Methods only propose; this is the one place that decides what is a finding."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..constraints import Constraint
from ..core import reasons
from ..core.arrays import Array, any_in_row
from ..core.space import distances
from ..models.base import Model
from ..oracles.base import Oracle
from .batch import ALREADY_DISAGREED, FOUND, NOT_FOUND, Batch, Outcome
from .tracker import Tracker


def plain(value: Any) -> Any:
    """Arrays as JSON values. JSON has no NaN or infinity, so those become text."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


class Gate:
    """Projects, rounds, re-evaluates and describes findings."""

    kind = "disagreement"

    def __init__(self, models: Sequence[Model], oracle: Oracle, constraint: Constraint) -> None:
        self.models = models
        self.oracle = oracle
        self.constraint = constraint

    def scores(self, inputs: Array, *, alone: bool = False) -> Array:
        return np.stack([model.scores(inputs, alone=alone) for model in self.models])

    def failed(self, scores: Array) -> Array:
        """Inputs on which some model gave nothing usable."""
        return any_in_row(~np.isfinite(scores).swapaxes(0, 1)) & self.oracle.needs_finite_scores

    def margin(self, scores: Array) -> Array:
        with np.errstate(all="ignore"):
            margin = np.asarray(self.oracle.margin(scores), np.float64)
        return np.where(self.failed(scores), -np.inf, margin)

    def disagree(self, scores: Array) -> Array:
        return self.margin(scores) > self.oracle.safety

    def holds(self, batch: Batch, inputs: Array, scores: Array, *, safely: bool = True) -> Array:
        """Whether these inputs show what a finding must show; `safely`, with a margin to spare."""
        return self.disagree(scores) if safely else self.margin(scores) > 0

    def accepts(self, batch: Batch, inputs: Array, scores: Array) -> Array:
        """The verdict on rounded inputs, given their scores."""
        washed_out = self.constraint.space.washed_out(batch.seeds, inputs)
        return self.holds(batch, inputs, scores) & ~washed_out

    def screen(self, batch: Batch) -> tuple[Batch, list[Outcome]]:
        """The seeds to search, and the outcomes of those that need no search."""
        scores = batch.seed_scores
        failed, split = self.failed(scores), self.holds(batch, batch.seeds, scores)
        outcomes = [self.miss(batch, row, reasons.MODEL_FAILED) for row in np.flatnonzero(failed)]
        before = batch[split]
        for row, facts in enumerate(self._describe(before, before.seed_scores)):
            outcomes.append(
                Outcome(int(before.visits[row]), ALREADY_DISAGREED, facts, before.seeds[row])
            )
        return batch[~failed & ~split], outcomes

    def shrink(self, batch: Batch) -> None:
        def passes(rows: Array, proposals: Array) -> Array:
            if not len(rows):
                return np.zeros(0, bool)
            some = batch[rows]
            inputs = self.constraint.finish(some.seeds, proposals)
            return self.accepts(some, inputs, self.scores(inputs, alone=True))

        inputs = self.constraint.finish(batch.seeds, batch.inputs)
        batch.inputs = self.constraint.shrink(batch.seeds, inputs, passes)

    def judge(self, batch: Batch, tracker: Tracker) -> list[Outcome]:
        """Decide afresh on the exact values to be saved. Findings add to the coverage."""
        inputs = self.constraint.finish(batch.seeds, batch.inputs)
        scores, values = tracker.measure(self.models, inputs)
        passed = self.accepts(batch, inputs, scores) & self.constraint.allows(batch.seeds, inputs)
        passed &= any_in_row(inputs != batch.seeds)
        tracker.add_findings(values, passed)
        outcomes = [self.miss(batch, row, reasons.REJECTED) for row in np.flatnonzero(~passed)]
        described = self._describe(batch[passed], scores[:, passed])
        for row, facts in zip(np.flatnonzero(passed), described, strict=True):
            seed, finding = batch.seeds[row], inputs[row]
            facts.update(iterations=int(batch.iterations[row]), distance=distances(seed, finding))
            outcomes.append(Outcome(int(batch.visits[row]), FOUND, facts, seed, finding))
        return outcomes

    def miss(self, batch: Batch, row: int | np.intp, reason: str) -> Outcome:
        facts: dict[str, Any] = {"reason": reason, "iterations": int(batch.iterations[row])}
        if reason == reasons.MODEL_FAILED:
            errors = [f"{m.name}: {m.last_error}" for m in self.models if m.last_error]
            facts["detail"] = "; ".join(errors) or "NaN or infinite output"
        return Outcome(int(batch.visits[row]), NOT_FOUND, facts)

    def _describe(self, batch: Batch, scores: Array) -> list[dict[str, Any]]:
        if not len(batch):
            return []
        with np.errstate(all="ignore"):
            columns = self._columns(batch, scores)
        rows = zip(*(plain(values) for values in columns.values()), strict=True)
        return [{"kind": self.kind, **dict(zip(columns, row, strict=True))} for row in rows]

    def _columns(self, batch: Batch, scores: Array) -> dict[str, Array]:
        """Fields of the findings' lines, each with a row per finding."""
        oracle = self.oracle
        columns = {
            "outputs": oracle.answers(scores).swapaxes(0, 1),
            "seed_outputs": oracle.answers(batch.seed_scores).swapaxes(0, 1),
            "dissenter": oracle.dissenter(scores, batch.seed_scores),
            "margin": self.margin(scores),
            "gap": oracle.gap(scores),
            "near_tie": oracle.near_tie(scores),
        }
        if (confidences := oracle.confidences(scores)) is not None:
            columns["confidences"] = confidences.T.astype(np.float64).round(5)
        return columns
