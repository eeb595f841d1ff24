"""The paper's method under lighting, with each distinct offset run once.

A step needs only the sign of the objective's slope along "all pixels up". Two forward passes give
that slope for every score and neuron, so a seed that turns back and forth costs nothing more,
whichever neurons are drawn.
"""

from dataclasses import dataclass

import numpy as np

from ..constraints import Lighting
from ..core import reasons
from ..core.arrays import Array, linked
from ..judging.batch import Batch, Rows
from ..models.objective import Objective
from .ascent import Ascent, Push
from .base import GO_ON, Stepper

# In levels: too little to cross many kinks, and enough to rise above float32's error.
_NUDGE = 1 / 16
_MOST_NEURONS = 2**18


@dataclass
class Visited(Rows):
    """`seen` maps each offset to every model's scores and neurons, followed by their slopes."""

    push: Push
    offset: Array
    seen: Array


class Offsets(Stepper[Visited]):
    """Uses the random numbers of `ascent` in the same order, and so finds what it would."""

    def __init__(self, ascent: Ascent, lighting: Lighting, granularities: dict[int, str]) -> None:
        """`granularities` has those of the models whose neurons are pushed, by their index."""
        super().__init__(ascent.gate, ascent.tracker, ascent.rng)
        self._ascent, self._lighting, self._granularities = ascent, lighting, granularities
        widths = [model.width for model in self.models]
        for at, granularity in granularities.items():
            widths[at] += sum(self.models[at].neurons.layers(granularity).values())
        self._starts = np.cumsum([0, *widths])

    @property
    def suits(self) -> bool:
        """Not for a model that rounds its inputs or its sums, where the nudge would be lost."""
        smooth = all(model.gradients.smooth for model in self.models)
        return smooth and self._starts[-1] <= _MOST_NEURONS

    def admit(self, batch: Batch[Visited]) -> None:
        seen = np.array([{} for _ in range(len(batch))], object)
        batch.state = Visited(self._ascent.begin_push(batch), np.zeros(len(batch)), seen)

    def step(self, batch: Batch[Visited]) -> Array:
        state, space = batch.state, self.constraint.space
        rounded = np.rint(state.offset / space.grid) * space.grid if space.grid else state.offset
        offsets, verdicts = rounded.round(9).tolist(), np.full(len(batch), GO_ON, object)
        if new := [row for row, at in enumerate(offsets) if at not in state.seen[row]]:
            verdicts[new] = self._visit(batch, np.array(new), rounded[new])
        values, slopes = np.stack(
            [seen[at] for seen, at in zip(state.seen, offsets, strict=True)], 1
        )

        slope = np.zeros(len(batch))
        for index, start in enumerate(self._starts[:-1]):
            objective = self._ascent.objective(state.push, index)
            slope += self._slope(index, objective, values[:, start:], slopes[:, start:])
        usable = np.isfinite(slope) & (slope != 0)
        state.push.give_up_if_flat(usable, verdicts)
        move = self._ascent.step_size * space.scale * np.sign(np.where(usable, slope, 0))
        most = self._lighting.largest_offset
        state.offset = np.clip(state.offset + move, -most, most)
        return verdicts

    def _visit(self, batch: Batch[Visited], rows: Array, offsets: Array) -> Array:
        """Run the models at new offsets, and keep what they give."""
        inputs = batch.inputs[rows] = self._lighting.shifted(batch.seeds[rows], offsets)
        seen = np.zeros((len(rows), 2, self._starts[-1]), np.float32)
        verdicts = np.full(len(rows), reasons.WASHED_OUT, object)
        if len(valid := np.flatnonzero(~self.gate.washed_out(batch.seeds[rows], inputs))):
            inputs, nudge = inputs[valid], np.float32(_NUDGE * self.constraint.space.scale)
            values, nudged = np.split(self._measure(np.concatenate([inputs, inputs + nudge])), 2)
            seen[valid, 0], seen[valid, 1] = values, nudged - values
            spans = zip(self._starts, self.models, strict=False)
            scores = np.stack([values[:, at : at + model.width] for at, model in spans])
            verdicts[valid] = self.verdicts(batch[rows[valid]], inputs, scores)
        for row, offset, row_values in zip(rows, offsets.round(9).tolist(), seen, strict=True):
            batch.state.seen[row][offset] = row_values.copy()
        return verdicts

    def _measure(self, inputs: Array) -> Array:
        parts: list[Array] = []
        for at, model in enumerate(self.models):
            if at in self._granularities:
                parts += model.neurons.measure(inputs, self._granularities[at])
            else:
                parts.append(model.scores(inputs))
        return np.concatenate(parts, axis=1)

    def _slope(self, index: int, objective: Objective, values: Array, slopes: Array) -> Array:
        width = self.models[index].width
        scores, change = values[:, :width].astype(np.float64), slopes[:, :width]
        if objective.link != "identity":
            shares = linked(scores, objective.link)
            if objective.link == "softmax":
                change = shares * (change - (shares * change).sum(axis=1, keepdims=True))
            else:
                change = shares * linked(-scores, objective.link) * change
        slope = (objective.weights * change).sum(axis=1)
        if objective.neurons is None:
            return slope
        now, rise = (np.take_along_axis(a, width + objective.neurons, 1) for a in (values, slopes))
        self._ascent.observe(index, objective, now)
        towards_goal = np.where(now <= objective.goals, 1, -1)
        return slope + (towards_goal * objective.neuron_weights * rise).sum(axis=1)
