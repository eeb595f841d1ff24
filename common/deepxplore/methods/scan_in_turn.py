"""The scan for costly classifiers: one model at a time, the cheapest first.

The nearest disagreement is where the first model changes its answer. Once the cheapest has, the
others need only be asked whether they did so sooner, which takes each a probe or two.
"""

from collections.abc import Callable
from collections.abc import Generator as Coroutine
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import reasons
from ..core.arrays import Array
from ..judging.batch import Batch
from .base import GO_ON, PROPOSE
from .scan import Scan, Sides

# Each costlier model takes strides this many times as long.
_LONGER = 4
# The other side is probed only if a change this many times as large would alter the answer.
_SURPRISE = 3

Probes = Coroutine[tuple[int, int], Array, None]
"""Yields a model and a signed place on the line, and gets that model's scores there."""


class _Hunt:
    """The search on one seed.

    Args:
        switched: Given a model and rows of its scores, whether each makes a disagreement.
    """

    def __init__(
        self,
        seed_scores: Array,
        ends: Array,
        strides: dict[int, int],
        switched: Callable[[int, Array], Array],
    ) -> None:
        self.best = 0
        self._seed_scores, self._switched = seed_scores, switched
        self._ends = {1: int(ends[0]), -1: int(ends[1])}
        self._probes = self._search(strides)
        self.wanted = next(self._probes, None)

    def see(self, scores: Array) -> None:
        try:
            self.wanted = self._probes.send(scores)
        except StopIteration:
            self.wanted = None

    def _search(self, strides: dict[int, int]) -> Probes:
        for model, stride in strides.items():
            yield from self._scan(model, stride)

    def _end(self, sign: int) -> int:
        """A probe at the best place itself serves again when that is judged."""
        nearer = abs(self.best) - (sign * self.best < 0) if self.best else self._ends[sign]
        return min(self._ends[sign], nearer)

    def _scan(self, model: int, stride: int) -> Probes:
        start, found = self._seed_scores[model], self.best
        sides = dict.fromkeys((-1, 1) if found < 0 else (1, -1), (0, start))
        while signs := [sign for sign in sides if sides[sign][0] < self._end(sign)]:
            sign = min(signs, key=lambda sign: sides[sign][0] * (sign * found <= 0))
            place = min(sides[sign][0] + stride, self._end(sign))
            scores = yield model, sign * place
            if self._switched(model, scores[None])[0]:
                yield from self._close_in(model, sign, sides[sign], (place, scores))
            sides[sign] = place, scores
            mirrored = start + np.outer([-_SURPRISE, _SURPRISE], scores - start)
            if sign * place == found and not self._switched(model, mirrored).any():
                return

    def _close_in(self, model: int, sign: int, near: Any, far: Any) -> Probes:
        """Scores are nearly linear between two probes. Where that misleads, the gap is halved."""
        misled = False
        while (gap := far[0] - near[0]) > 1:
            shares = np.arange(1, gap + 1)[:, None] / gap
            first = 1 + int(self._switched(model, near[1] + shares * (far[1] - near[1])).argmax())
            place = near[0] + (gap // 2 if misled else min(first, gap - 1))
            probe = place, (yield model, sign * place)
            near, far = (near, probe) if self._switched(model, probe[1][None])[0] else (probe, far)
            misled = not misled and far[0] - near[0] > max(4, gap / 2)
        self.best = sign * far[0]


@dataclass
class _Hunts(Sides):
    """A seed's `hunt` is None once it is left to the plain scan."""

    hunt: Array


class ScanInTurn(Scan):
    def admit(self, batch: Batch[Any]) -> None:
        super().admit(batch)
        order = np.argsort([model.batching.cost for model in self.models]).tolist()
        strides = {at: self._full_stride * _LONGER**rank for rank, at in enumerate(order)}
        hunts = [
            _Hunt(scores, ends, strides, self._switch_test(scores))
            for scores, ends in zip(batch.scores_by_seed, batch.state.end, strict=True)
        ]
        batch.state = _Hunts(**vars(batch.state), hunt=np.array(hunts, object))

    def _switch_test(self, seed_scores: Array) -> Callable[[int, Array], Array]:
        def switched(model: int, rows: Array) -> Array:
            before = np.repeat(seed_scores[:, None], len(rows), axis=1)
            scores = before.copy()
            scores[model] = rows
            margin = self.claim.margin(scores, before)
            return (margin > self.oracle.safety) | self.claim.failures(scores)[model]

        return switched

    def least(self, batch: Batch[Any]) -> Array:
        return batch.state.hunt.astype(bool)

    def step(self, batch: Batch[Any]) -> Array:
        hunts, verdicts = batch.state.hunt, np.full(len(batch), GO_ON, object)
        if len(rows := np.flatnonzero(~hunts.astype(bool))):
            verdicts[rows] = super().step(some := batch[rows])
            batch.inputs[rows] = some.inputs
            for name, values in vars(some.state).items():
                getattr(batch.state, name)[rows] = values
        if wanted := {row: hunt.wanted for row, hunt in enumerate(hunts) if hunt and hunt.wanted}:
            self._probe(batch, wanted)
        if ended := [row for row, hunt in enumerate(hunts) if hunt and not hunt.wanted]:
            verdicts[ended] = self._conclude(batch, np.array(ended))
        return verdicts

    def _probe(self, batch: Batch[Any], wanted: dict[int, tuple[int, int]]) -> None:
        """Seeds that need a costlier model wait for the others, so that its batches are full."""
        index = min({at for at, _ in wanted.values()}, key=lambda at: self.models[at].batching.cost)
        rows = [row for row in wanted if wanted[row][0] == index]
        batch.iterations[[row for row in wanted if row not in rows]] -= 1
        places, model = np.array([wanted[row][1] for row in rows]), self.models[index]
        inputs = self._line.at(batch.seeds[rows], places)
        if any(batch.state.hunt[row].best == wanted[row][1] != 0 for row in rows):
            scores = self.tracker.scores(index, model, inputs)
        else:
            scores = model.scores(inputs, alone=True)
        for row, result in zip(rows, scores, strict=True):
            batch.state.hunt[row].see(result)

    def _conclude(self, batch: Batch[Any], rows: Array) -> Array:
        """Where all models switch at once, as copies do, the plain scan takes over."""
        places = np.array([hunt.best for hunt in batch.state.hunt[rows]])
        verdicts = np.full(len(rows), reasons.OUT_OF_REACH, object)
        if len(rows := rows[places != 0]):
            batch.inputs[rows] = self._line.at(batch.seeds[rows], places[places != 0])
            some = batch[rows]
            scores = self.gate.measure(some.inputs, self.tracker)[0]
            holds = self.gate.accepts(some, some.inputs, scores)
            verdicts[places != 0] = np.where(holds, PROPOSE, GO_ON)
            batch.state.hunt[rows[~holds]], batch.iterations[rows[~holds]] = None, 0
        return verdicts
