"""Gradient ascent on a sum of one objective per model: the step of DeepXplore and MaXplore."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ..core import reasons
from ..core.arrays import Array, any_in_row, flat, per_row, unit_rms
from ..core.errors import InputError
from ..judging.batch import Batch, Rows
from ..models.objective import Objective
from .base import GO_ON, Stepper

FLAT_STEPS = 5


def check_target(target: int | None, count: int) -> None:
    if target is not None and not 0 <= target < count:
        choices = f"{', '.join(map(str, range(count - 1)))} or {count - 1}".removeprefix(" or ")
        raise InputError(f"The target -t must name a model: {choices}, not {target}.")


@dataclass
class Pass(Rows):
    """`steady` is False where a neuron was pushed that the next step will not push again."""

    inputs: Array
    scores: Array
    gradient: Array
    steady: Array

    @classmethod
    def none(cls, batch: Batch[Any]) -> "Pass":
        gradient = np.zeros(batch.seeds.shape, np.float32)
        return cls(
            batch.seeds.copy(), batch.scores_by_seed.copy(), gradient, np.zeros(len(batch), bool)
        )


@dataclass
class Push(Rows):
    """What is pushed for each seed.

    Attributes:
        target: The model that is to leave the seed's answer.
        support: The weights on a model's outputs that back that answer.
        flat_steps: The steps in a row that had no gradient.
        neurons: The neurons to raise, if they are the same at every step.
        last: The previous step's pass, which serves again where nothing has changed.
    """

    target: Array
    support: Array
    flat_steps: Array
    neurons: Array | None = None
    last: Pass | None = None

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

    def _run_models(self, push: Push, inputs: Array) -> Pass:
        """A blackout step often changes nothing. Without a new neuron, its pass is not repeated."""
        objectives, last = [self.objective(push, at) for at in range(len(self.models))], push.last
        steady = np.ones(len(inputs), bool)
        for own in objectives if push.neurons is None else ():
            steady &= own.neuron_weights is None or ~any_in_row(own.neuron_weights != 0)
        rows: Any = slice(None)
        if (
            last is not None
            and (again := steady & last.steady & ~any_in_row(inputs != last.inputs)).any()
        ):
            rows = np.flatnonzero(~again)
        slopes = []
        for at, (model, objective) in enumerate(zip(self.models, objectives, strict=True)):
            slopes.append(model.gradients.of(inputs[rows], objective := objective.of_rows(rows)))
            self.observe(at, objective, slopes[-1].neuron_values)
        scores = np.stack([own.scores for own in slopes], axis=1)
        gradient = reduce(np.add, (own.gradient for own in slopes))
        if last is None or isinstance(rows, slice):
            return Pass(inputs, scores, gradient, steady)
        last.scores[rows], last.gradient[rows] = scores, gradient
        return Pass(inputs, last.scores, last.gradient, steady)

    def step(self, batch: Batch[Push]) -> Array:
        push, space = batch.state, self.constraint.space
        rounded = self.constraint.snap(batch.seeds, batch.inputs)
        done = self._run_models(push, rounded)
        push.last, gradient = push.last and done, done.gradient
        steepest = np.abs(flat(gradient)).max(axis=1)
        usable = np.isfinite(steepest) & (steepest > 0)
        gradient[~usable] = 0
        direction = self.normalise(gradient * space.scale if space.has_columns else gradient)
        moved = self.constraint.step(batch.seeds, batch.inputs, direction, self.step_size, self.rng)

        verdicts = self.verdicts(batch, rounded, done.scores.swapaxes(0, 1))
        # The next neuron drawn may have a gradient again.
        push.flat_steps = np.where(usable, 0, push.flat_steps + 1)
        verdicts[(verdicts == GO_ON) & (push.flat_steps >= FLAT_STEPS)] = reasons.FLAT
        washed_out = self.gate.washed_out(batch.seeds, rounded)
        verdicts[(verdicts == GO_ON) & washed_out] = reasons.WASHED_OUT
        batch.inputs = np.where(per_row(verdicts == GO_ON, moved), moved, rounded)
        return verdicts
