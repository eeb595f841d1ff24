"""Gradient ascent on a sum of one objective per model: the step of DeepXplore and MaXplore."""

from abc import abstractmethod

import numpy as np

from .. import reasons
from ..arrays import Array, flat, per_row, unit_rms
from ..batch import Batch
from ..errors import InputError
from ..models.base import Objective, Slope
from .base import GO_ON, Stepper

_FLAT_STEPS = 5


def check_target(target: int | None, count: int) -> None:
    if target is not None and not 0 <= target < count:
        raise InputError(f"The target must be a model from 0 to {count - 1}, not {target}.")


class Ascent(Stepper):
    step_size: float

    def admit(self, batch: Batch) -> None:
        batch.state["flat"] = np.zeros(len(batch), int)

    @abstractmethod
    def objective(self, batch: Batch, index: int) -> Objective:
        """The term of the model at `index`."""

    def observe(self, index: int, objective: Objective, slope: Slope) -> None:
        """Learn from a model's pass."""

    def normalise(self, gradient: Array) -> Array:
        return unit_rms(gradient)

    def difference_weights(self, batch: Batch, index: int, lambda1: float) -> Array:
        """The paper's equation 2: the others keep the seed's answer, and the target leaves it."""
        sign = np.where(batch.state["target"] == index, -lambda1, 1.0)
        return sign[:, None] * batch.state["support"]

    def slope(self, batch: Batch, inputs: Array) -> tuple[Array, Array]:
        """All models' scores and the whole objective's gradient, from one pass each."""
        scores, gradient = [], np.zeros(inputs.shape, np.float32)
        for index, model in enumerate(self.models):
            objective = self.objective(batch, index)
            slope = model.gradient(inputs, objective)
            self.observe(index, objective, slope)
            scores.append(slope.scores)
            gradient += slope.gradient
        return np.stack(scores), gradient

    def step(self, batch: Batch) -> Array:
        space = self.constraint.space
        inputs = self.constraint.snap(batch.seeds, batch.inputs)
        scores, gradient = self.slope(batch, inputs)
        words = self.verdicts(batch, inputs, scores)
        steepest = np.abs(flat(gradient)).max(axis=1)
        usable = np.isfinite(steepest) & (steepest > 0)
        gradient[~usable] = 0
        # The next neuron drawn may have a gradient again.
        batch.state["flat"] = np.where(usable, 0, batch.state["flat"] + 1)
        words[(words == GO_ON) & (batch.state["flat"] >= _FLAT_STEPS)] = reasons.FLAT
        words[(words == GO_ON) & space.washed_out(batch.seeds, inputs)] = reasons.WASHED_OUT
        direction = self.normalise(gradient * space.scale if space.has_columns else gradient)
        moved = self.constraint.step(batch.seeds, batch.inputs, direction, self.step_size, self.rng)
        batch.inputs = np.where(per_row(words == GO_ON, inputs), moved, inputs)
        return words
