"""The guided search for a constraint with one parameter, scanned outwards on both sides."""

from dataclasses import dataclass

import numpy as np

from ..constraints.base import Line
from ..core import reasons
from ..core.arrays import Array, Generator
from ..judging.batch import Batch, Rows
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from .base import GO_ON, Stepper

_SIGNS = np.array([1, -1])
_STRIDES = 16
_BETWEEN = np.linspace(0, 1, _STRIDES + 1)[1:-1]


@dataclass
class Sides(Rows):
    """For each seed and side, in steps along the line.

    Attributes:
        end: The furthest valid input.
        cleared: The furthest input with no disagreement before it, whose `scores` are kept.
    """

    end: Array
    cleared: Array
    stride: Array
    scores: Array


class Scan(Stepper[Sides]):
    """Needs no gradients. Scores are nearly linear between two probes, so interpolating them shows
    a narrow band of disagreement that a stride stepped over.
    """

    moves_first = True

    def __init__(self, line: Line, gate: Gate, tracker: Tracker, rng: Generator) -> None:
        super().__init__(gate, tracker, rng)
        self._line = line
        self._full_stride = int(np.ceil(line.length / _STRIDES))

    def admit(self, batch: Batch[Sides]) -> None:
        shape = (len(batch), 2)
        batch.state = Sides(
            end=np.column_stack([self._last_valid(batch.seeds, sign) for sign in _SIGNS]),
            cleared=np.zeros(shape, int),
            stride=np.full(shape, self._full_stride),
            scores=np.repeat(batch.scores_by_seed[:, None], 2, axis=1),
        )

    def _last_valid(self, seeds: Array, sign: int) -> Array:
        low = np.zeros(len(seeds), int)
        high = low + int(self._line.length + 1e-6)
        while (low < high).any():
            middle = (low + high + 1) // 2
            washed_out = self.gate.washed_out(seeds, self._line.at(seeds, sign * middle))
            low, high = np.where(washed_out, low, middle), np.where(washed_out, middle - 1, high)
        return low

    def step(self, batch: Batch[Sides]) -> Array:
        sides, rows = batch.state, np.arange(len(batch))
        side = np.where(sides.cleared < sides.end, sides.cleared, np.inf).argmin(axis=1)
        start = sides.cleared[rows, side]
        probe = np.minimum(start + sides.stride[rows, side], sides.end[rows, side])
        batch.inputs = self._line.at(batch.seeds, _SIGNS[side] * probe)
        scores, verdicts = self.look(batch)

        before, span = sides.scores[rows, side].swapaxes(0, 1), probe - start
        with np.errstate(invalid="ignore"):
            between = (before + share * (scores - before) for share in _BETWEEN)
            margins = np.stack([self.claim.margin(guess, batch.seed_scores) for guess in between])
        look_back = ((margins.max(axis=0) > 0) | self._all_switched(before, scores)) & (span > 1)
        likeliest = np.rint(_BETWEEN[margins.argmax(axis=0)] * span)
        nearer = np.clip(likeliest, 1, np.maximum(span - 1, 1))
        sides.stride[rows, side] = np.where(look_back, nearer, self._full_stride)
        passed = (rows[~look_back], side[~look_back])
        sides.cleared[passed] = probe[~look_back]
        sides.scores[passed] = scores.swapaxes(0, 1)[~look_back]
        at_both_ends = (sides.cleared >= sides.end).all(axis=1)
        verdicts[(verdicts == GO_ON) & at_both_ends] = reasons.OUT_OF_REACH
        return verdicts

    def _all_switched(self, before: Array, after: Array) -> Array:
        """Classifiers that changed their answer together may not have done so at one point.

        Segmentation masks, whose type is unsigned, do not count: some pixel changes in each stride.
        """
        first, second = self.oracle.answers(before), self.oracle.answers(after)
        differs = (first != second).reshape(len(first), before.shape[1], -1).any(axis=(0, 2))
        return differs & (first.dtype.kind == "i")
