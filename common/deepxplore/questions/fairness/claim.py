"""The claim of `fairness`: a row and its twin, with other protected values, get other answers.

Where other claims have a row of scores per model, this has two: the input's, and those of the twin
that comes nearest to another answer.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...constraints import Constraint, TwinRecords
from ...core.arrays import Array, any_in_row, differs
from ...core.errors import InputError
from ...core.text import plural
from ...judging.batch import Batch
from ...judging.claims import Claim
from ...models.base import Model
from ...oracles import Oracle

_ROWS_AT_ONCE = 2**17


class Unequal(Claim):
    kind = "unequal_treatment"
    marks_outliers = False
    scores_by_model = False
    counts_real_rows = True

    @staticmethod
    def headline(found: int) -> str:
        return f"{plural(found, 'generated row')} with unequal treatment,"

    def __init__(self, models: Sequence[Model], oracle: Oracle, constraint: Constraint) -> None:
        super().__init__(models, oracle)
        if len(self.models) != 1:
            raise InputError(f"Fairness is tested on one model. Give one, not {len(self.models)}.")
        assert isinstance(constraint, TwinRecords)
        self._twins, self._bins = constraint.twins, constraint.relations.bins
        self._last: tuple[Array, Array] = np.zeros((0, 0)), np.zeros(0, int)

    def scores(self, inputs: Array, *, alone: bool = False, real: bool = False) -> Array:
        """A real row gets every twin, for the exact count, and others only possible ones."""
        step = max(1, _ROWS_AT_ONCE // len(self._twins.combinations))
        starts = range(0, max(len(inputs), 1), step)
        scores, chosen = zip(
            *(self._against_twins(inputs[at : at + step], alone, real) for at in starts),
            strict=True,
        )
        self._last = inputs.copy(), np.concatenate(chosen)
        return np.concatenate(scores, axis=1)

    def _against_twins(self, inputs: Array, alone: bool, real: bool) -> tuple[Array, Array]:
        twins = self._twins
        tried = twins.others(inputs) if real else twins.possible(inputs, self._bins(inputs))
        rows, combinations = np.nonzero(tried)
        every = np.concatenate([inputs, twins.make(inputs[rows], combinations)])
        ours, theirs = np.split(self.models[0].scores(every, alone=alone), [len(inputs)])
        pairs, place = np.stack([ours[rows], theirs]), np.cumsum(tried).reshape(tried.shape) - 1
        with np.errstate(all="ignore"):
            margin, gap = self.oracle.margin(pairs), self.oracle.gap(pairs)
        # Failing that, a twin that cannot be judged, so that it does not pass for equal treatment.
        merit = np.full(tried.shape, -np.inf)
        merit[tried] = np.where(
            self.failures(pairs).any(axis=0), 0, margin + 1e-9 * gap * (margin > 0)
        )
        chosen, has_twin = merit.argmax(axis=1), any_in_row(tried)
        twin = ours.copy()
        twin[has_twin] = theirs[place[has_twin, chosen[has_twin]]]
        return np.stack([ours, twin]), chosen

    def twins(self, inputs: Array, *, real: bool = False) -> Array:
        if real or not np.array_equal(self._last[0], inputs, equal_nan=True):
            self.scores(inputs, alone=True, real=real)
        return self._twins.make(inputs, self._last[1])

    def is_twin(self, found: Array, twin: Array) -> bool:
        combinations = np.arange(len(self._twins.combinations))
        every = self._twins.make(np.tile(found, (len(combinations), 1)), combinations)
        scores = self.plain_scores(np.stack([found, twin]), alone=True).swapaxes(0, 1)
        return bool(
            not any_in_row(differs(every, twin)).all() and self.margin(scores, scores)[0] > 0
        )

    def holds(self, batch: Batch[Any], inputs: Array, scores: Array, *, safely: bool) -> Array:
        return self.margin(scores, scores) > self.oracle.safety * safely

    def single_answers(self, scores: Array) -> Array | None:
        return super().single_answers(scores[:1])

    def fields(self, batch: Batch[Any], scores: Array) -> dict[str, Array]:
        both = super().fields(batch, scores)
        return {name: field[:, :1] if field.ndim > 1 else field for name, field in both.items()} | {
            "twin_outputs": both["outputs"][:, 1:],
            "margin": self.margin(scores, scores),
            "gap": self.oracle.gap(scores),
            "near_tie": self.oracle.near_tie(scores),
        }
