"""The guided search on real tables. It needs no slope, since trees have none.

A step lends a row one column of a real row. Of several such swaps, only the most promising is run.
The promise comes from a table of how much each bin of each column adds to the scores, which is
fitted to the models' scores on some real rows.
"""

from dataclasses import dataclass

import numpy as np

from ..constraints import Records
from ..core.arrays import Array, Generator, any_in_row, differs, largest
from ..judging.batch import Batch, Rows
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from ..spaces.binning import Bins
from .base import GO_ON, Stepper

_OFFERS, _CHECKED = 24, 2
_STUDIED_ROWS = 1024
_MOST_SHOWING = 4096
_EXPLORING = 0.15
_PATIENCE = 12


@dataclass
class Held(Rows):
    """The best row so far, its scores as [inputs, models, outputs], and the steps since it rose."""

    inputs: Array
    scores: Array
    margin: Array
    stalls: Array


class Swap(Stepper[Held]):
    moves_first = True

    def __init__(self, records: Records, gate: Gate, tracker: Tracker, rng: Generator) -> None:
        super().__init__(gate, tracker, rng)
        self._records, self._donors = records, records.donors
        self._bins = Bins.of(records.space, self._donors, 16)
        self._donor_bins = self._bins(self._donors)
        self._effects: Array | None = None

    def _study(self) -> None:
        from scipy.sparse import csr_array
        from sklearn.linear_model import Ridge

        rows, bins = self._donors[:_STUDIED_ROWS], self._donor_bins[:_STUDIED_ROWS]
        scores = self.claim.plain_scores(rows)
        starts = np.arange(0, bins.size + 1, bins.shape[1])
        flags = csr_array((np.ones(bins.size), bins.ravel(), starts), (len(rows), self._bins.total))
        targets = np.nan_to_num(self._moderated(scores.swapaxes(0, 1))).reshape(len(rows), -1)
        effects = Ridge(3, solver="lsqr").fit(flags, targets).coef_
        self._effects = effects.T.reshape(self._bins.total, *scores.shape[::2]).astype(np.float32)
        shown = self.claim.margin(scores, scores) > 0 if len(scores) > 1 else slice(0)
        self._showing = rows[shown]
        """Rows that show the claim. Their values are likely to do it again."""

    def _moderated(self, scores: Array) -> Array:
        """A forest's probability of 0 is a logit of minus infinity."""
        if self.oracle.link != "softmax":
            return scores
        return np.maximum(scores - largest(scores)[..., None], -7)

    def admit(self, batch: Batch[Held]) -> None:
        if self._effects is None:
            self._study()
        count = len(batch)
        scores = batch.scores_by_seed.copy()
        batch.state = Held(
            batch.seeds.copy(), scores, np.full(count, -np.inf), np.zeros(count, int)
        )

    def step(self, batch: Batch[Held]) -> Array:
        held = batch.state
        batch.inputs = self._propose(batch)
        verdicts, rows = (
            np.full(len(batch), GO_ON, object),
            any_in_row(differs(batch.inputs, held.inputs)),
        )
        held.stalls += 1
        if len(rows := np.flatnonzero(rows)):
            scores, verdicts[rows] = self.look(batch[rows])
            margin = self.claim.margin(scores, batch.seed_scores[:, rows])
            held.stalls[rows[margin > held.margin[rows]]] = 0
            kept = (margin >= held.margin[rows]) & np.isfinite(margin)
            held.inputs[rows[kept]], held.margin[rows[kept]] = (
                batch.inputs[rows[kept]],
                margin[kept],
            )
            held.scores[rows[kept]] = scores.swapaxes(0, 1)[kept]
            self._showing = np.concatenate([self._showing, batch.inputs[rows[margin > 0]]])[
                -_MOST_SHOWING:
            ]
        anew = held.stalls > _PATIENCE
        held.inputs[anew], held.scores[anew] = batch.seeds[anew], batch.scores_by_seed[anew]
        held.margin[anew], held.stalls[anew] = -np.inf, 0
        return verdicts

    def _propose(self, batch: Batch[Held]) -> Array:
        """The most promising swap that is allowed, of the best few."""
        held, records, rng, count = batch.state, self._records, self.rng, len(batch)
        showing = self._showing[rng.permutation(len(self._showing))[:256]]
        chosen = rng.integers(len(self._donors), size=512)
        donors = np.concatenate([self._donors[chosen], showing])
        bins = np.concatenate([self._donor_bins[chosen], self._bins(showing)])
        offers = rng.integers(len(donors), size=(count, _OFFERS))
        columns = records.pick_columns(offers.size, rng).reshape(offers.shape)
        now = self._bins(held.inputs)
        blocking = records.blocking(held.inputs, held.inputs)  # Such a value must go first.
        stuck = any_in_row(blocking)
        columns[stuck] = blocking[stuck].argmax(axis=1)[:, None]
        promise = self._promise(batch, np.take_along_axis(now, columns, 1), bins[offers, columns])
        exploring = rng.random(count) < _EXPLORING
        promise[exploring] = rng.random((exploring.sum(), _OFFERS))
        promise[
            ~differs(donors[offers, columns], np.take_along_axis(held.inputs, columns, 1))
        ] = -np.inf
        promise[records.blocking(held.inputs, donors, (offers, columns))] = -np.inf

        inputs, rows = held.inputs.copy(), np.arange(count)
        for best in np.argsort(-promise, axis=1).T[:_CHECKED]:
            swap = donors[offers[rows, best[rows]]], columns[rows, best[rows]]
            inputs[rows] = records.borrow(batch.seeds[rows], inputs[rows], *swap, rng)
            if not len(rows := rows[~any_in_row(differs(inputs[rows], held.inputs[rows]))]):
                break
        return inputs

    def _promise(self, batch: Batch[Held], old: Array, new: Array) -> Array:
        """The margin that each swap from an old bin to a new one is expected to leave."""
        assert self._effects is not None
        expected = (
            self._moderated(batch.state.scores)[:, None] + self._effects[new] - self._effects[old]
        )
        scores = expected.reshape(-1, *expected.shape[2:]).swapaxes(0, 1)
        margin = self.claim.margin(scores, np.repeat(batch.seed_scores, _OFFERS, axis=1))
        return np.nan_to_num(margin.reshape(old.shape), nan=-np.inf)
