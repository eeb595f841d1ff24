"""Gradient ascent on a sum of one objective per model: the step of DeepXplore and MaXplore."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..core import reasons
from ..core.arrays import Array, flat, per_row, unit_rms
from ..core.errors import InputError
from ..judging.batch import Batch, Rows
from ..models.objective import Objective
from .base import GO_ON, Stepper

_FLAT_STEPS = 5


def check_target(target: int | None, count: int) -> None:
    if target is not None and not 0 <= target < count:
        choices = f"{', '.join(map(str, range(count - 1)))} or {count - 1}".removeprefix(" or ")
        raise InputError(f"The target -t must name a model: {choices}, not {target}.")


@dataclass
class Push(Rows):
    """What is pushed for each seed.

    Attributes:
        target: The model that is to leave the seed's answer.
        support: The weights on a model's outputs that back that answer.
        flat_steps: The steps in a row that had no gradient.
        neurons: The neurons to raise, if they are the same at every step.
    """

    target: Array
    support: Array
    flat_steps: Array
    neurons: Array | None = None

    def weights(self, model: int, lambda1: float) -> Array:
        """The paper's equation 2: the others keep the seed's answer, and the target leaves it."""
        return np.where(self.target == model, -lambda1, 1.0)[:, None] * self.support


class Ascent(Stepper[Push]):
    step_size: float

    @abstractmethod
    def objective(self, push: Push, index: int) -> Objective:
        """The term of the model at `index`."""

    def observe(self, index: int, objective: Objective, neuron_values: Array) -> None:
        """Learn from a model's pass."""

    def normalise(self, gradient: Array) -> Array:
        return unit_rms(gradient)

    def step(self, batch: Batch[Push]) -> Array:
        push, space, slopes = batch.state, self.constraint.space, []
        rounded = self.constraint.snap(batch.seeds, batch.inputs)
        for index, model in enumerate(self.models):
            objective = self.objective(push, index)
            slopes.append(model.gradient(rounded, objective))
            self.observe(index, objective, slopes[-1].neuron_values)
        gradient = reduce(np.add, (slope.gradient for slope in slopes))
        steepest = np.abs(flat(gradient)).max(axis=1)
        usable = np.isfinite(steepest) & (steepest > 0)
        gradient[~usable] = 0
        direction = self.normalise(gradient * space.scale if space.has_columns else gradient)
        moved = self.constraint.step(batch.seeds, batch.inputs, direction, self.step_size, self.rng)

        verdicts = self.verdicts(batch, rounded, np.stack([slope.scores for slope in slopes]))
        # The next neuron drawn may have a gradient again.
        push.flat_steps = np.where(usable, 0, push.flat_steps + 1)
        verdicts[(verdicts == GO_ON) & (push.flat_steps >= _FLAT_STEPS)] = reasons.FLAT
        washed_out = self.gate.washed_out(batch.seeds, rounded)
        verdicts[(verdicts == GO_ON) & washed_out] = reasons.WASHED_OUT
        batch.inputs = np.where(per_row(verdicts == GO_ON, moved), moved, rounded)
        return verdicts
