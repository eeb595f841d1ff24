"""The guided search for lighting: one parameter, scanned outwards in both directions."""

import numpy as np

from ..constraints import Lighting
from ..core import reasons
from ..core.arrays import Array
from ..judging.batch import Batch
from .base import GO_ON, Stepper

_SIGNS = np.array([1, -1])
_STRIDES = 16
_BETWEEN = np.linspace(0, 1, _STRIDES + 1)[1:-1]


class Scan(Stepper):
    """Needs no gradients. Each direction has an anchor, the furthest offset already cleared.

    Scores are nearly linear between two probes, so interpolating them shows a narrow band of
    disagreement that a stride stepped over.
    """

    constraint: Lighting
    moves_first = True

    @property
    def _unit(self) -> float:
        return float(self.constraint.space.grid or self.constraint.largest_offset / 255)

    @property
    def _full_stride(self) -> int:
        return int(np.ceil(self.constraint.largest_offset / self._unit / _STRIDES))

    def _at(self, seeds: Array, units: Array) -> Array:
        return self.constraint.shifted(seeds, units * self._unit)

    def admit(self, batch: Batch) -> None:
        state, shape = batch.state, (len(batch), 2)
        state["end"] = np.column_stack([self._last_offset(batch.seeds, sign) for sign in _SIGNS])
        state["anchor"], state["stride"] = np.zeros(shape, int), np.full(shape, self._full_stride)
        state["anchor_scores"] = np.repeat(state["seed_scores"][:, None], 2, axis=1)

    def _last_offset(self, seeds: Array, sign: int) -> Array:
        """The largest offset that does not wash the image out."""
        low = np.zeros(len(seeds), int)
        high = low + int(self.constraint.largest_offset / self._unit + 1e-6)
        # Only the darkest and the brightest pixel matter.
        ends = np.stack(
            [f(seeds.reshape(len(seeds), -1), axis=1) for f in (np.min, np.max)], axis=1
        )
        while (low < high).any():
            middle = (low + high + 1) // 2
            washed_out = self.constraint.space.washed_out(ends, self._at(ends, sign * middle))
            low, high = np.where(washed_out, low, middle), np.where(washed_out, middle - 1, high)
        return low

    def step(self, batch: Batch) -> Array:
        state, rows = batch.state, np.arange(len(batch))
        side = np.where(state["anchor"] < state["end"], state["anchor"], np.inf).argmin(axis=1)
        anchor, own = state["anchor"][rows, side], (rows, side)
        probe = np.minimum(anchor + state["stride"][own], state["end"][own])
        batch.inputs = self._at(batch.seeds, _SIGNS[side] * probe)
        scores, words = self.look(batch)

        before = state["anchor_scores"][own].swapaxes(0, 1)
        with np.errstate(invalid="ignore"):
            margins = np.stack([self.gate.margin(before + t * (scores - before)) for t in _BETWEEN])
        span = probe - anchor
        look_back = (margins.max(axis=0) > 0) | self._all_switched(before, scores)
        look_back &= span > 1
        nearer = np.clip(
            np.rint(_BETWEEN[margins.argmax(axis=0)] * span), 1, np.maximum(span - 1, 1)
        )
        state["stride"][own] = np.where(look_back, nearer, self._full_stride)
        cleared = (rows[~look_back], side[~look_back])
        state["anchor"][cleared] = probe[~look_back]
        state["anchor_scores"][cleared] = scores.swapaxes(0, 1)[~look_back]
        words[(words == GO_ON) & (state["anchor"] >= state["end"]).all(axis=1)] = (
            reasons.OUT_OF_REACH
        )
        return words

    def _all_switched(self, before: Array, after: Array) -> Array:
        """Classifiers that changed their answer together may not have done so at one offset."""
        first, second = self.oracle.answers(before), self.oracle.answers(after)
        differs = (first != second).reshape(len(first), before.shape[1], -1).any(axis=(0, 2))
        return differs & (first.dtype.kind == "i")
