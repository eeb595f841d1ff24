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

_FLAT_STEPS = 5


def check_target(target: int | None, count: int) -> None:
    if target is not None and not 0 <= target < count:
        choices = f"{', '.join(map(str, range(count - 1)))} or {count - 1}".removeprefix(" or ")
        raise InputError(f"The target -t must name a model: {choices}, not {target}.")


def raising(
    weights: Array, link: str, neurons: Array | None, strength: Array | float, granularity: str
) -> Objective:
    """Weighted outputs plus neurons that are to rise without limit."""
    assert neurons is not None
    strengths, goals = np.full(neurons.shape, strength), np.full(neurons.shape, np.inf)
    return Objective(weights, link, neurons, strengths, goals, granularity)


@dataclass
class Pass(Rows):
    """One run of all models. `steady` marks the rows whose objective will be the same next time."""

    inputs: Array
    scores: Array
    gradient: Array
    steady: Array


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

    def give_up_if_flat(self, has_slope: Array, verdicts: Array) -> None:
        """Only after several steps, since the next neuron drawn may have a gradient again."""
        self.flat_steps = np.where(has_slope, 0, self.flat_steps + 1)
        verdicts[(verdicts == GO_ON) & (self.flat_steps >= _FLAT_STEPS)] = reasons.FLAT


class Ascent(Stepper[Push]):
    step_size: float

    @abstractmethod
    def begin_push(self, batch: Batch[Any]) -> Push:
        """What to push for new seeds."""

    def admit(self, batch: Batch[Push]) -> None:
        batch.state = self.begin_push(batch)

    @abstractmethod
    def objective(self, push: Push, index: int) -> Objective:
        """The term of the model at `index`."""

    def observe(self, index: int, objective: Objective, neuron_values: Array) -> None:
        """Learn from a model's pass."""

    def normalise(self, gradient: Array) -> Array:
        return unit_rms(gradient)

    def _run_models(self, push: Push, inputs: Array) -> Pass:
        """Rows whose input and objective are unchanged, as often under blackout, are not rerun."""
        objectives, last = [self.objective(push, at) for at in range(len(self.models))], push.last
        steady = np.ones(len(inputs), bool)
        for objective in objectives:
            if push.neurons is None and objective.neuron_weights is not None:
                steady &= ~any_in_row(objective.neuron_weights != 0)
        rows: Array | slice = slice(None)
        if last is not None:
            unchanged = steady & last.steady & ~any_in_row(inputs != last.inputs)
            rows = np.flatnonzero(~unchanged) if unchanged.any() else rows
        slopes = []
        for at, (model, objective) in enumerate(zip(self.models, objectives, strict=True)):
            slopes.append(model.gradients.of(inputs[rows], objective := objective.of_rows(rows)))
            self.observe(at, objective, slopes[-1].neuron_values)
        scores = np.stack([slope.scores for slope in slopes], axis=1)
        gradient = reduce(np.add, (slope.gradient for slope in slopes))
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
        push.give_up_if_flat(usable, verdicts)
        washed_out = self.gate.washed_out(batch.seeds, rounded)
        verdicts[(verdicts == GO_ON) & washed_out] = reasons.WASHED_OUT
        batch.inputs = np.where(per_row(verdicts == GO_ON, moved), moved, rounded)
        return verdicts
