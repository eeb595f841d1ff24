"""Gradient ascent on a sum of one objective per model: the step of DeepXplore and MaXplore."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..core import reasons
from ..core.arrays import Array, Generator, flat, per_row, unit_rms
from ..core.errors import InputError
from ..judging.batch import Batch
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from ..models.base import Objective, Slope
from .base import GO_ON, Stepper

_FLAT_STEPS = 5


def check_target(target: int | None, count: int) -> None:
    if target is not None and not 0 <= target < count:
        raise InputError(f"The target must be a model from 0 to {count - 1}, not {target}.")


class Advance(NamedTuple):
    """What a step yields, a row per seed. The last two hold an array per model."""

    rounded: Array
    moved: Array
    has_gradient: Array
    washed_out: Array
    scores: list[Array]
    neuron_values: list[Array]


class Ascent(Stepper):
    step_size: float

    def __init__(self, gate: Gate, tracker: Tracker, rng: Generator) -> None:
        super().__init__(gate, tracker, rng)
        self.compiled: Any = None
        if all(model.device.compiles for model in self.models):
            from .compiled_step import CompiledStep

            self.compiled = CompiledStep(self.advance, self.models)  # type: ignore[arg-type]

    def admit(self, batch: Batch) -> None:
        batch.state["flat"] = np.zeros(len(batch), int)

    @abstractmethod
    def objective(self, batch: Batch, index: int) -> Objective:
        """The term of the model at `index`."""

    def observe(self, index: int, objective: Objective, neuron_values: Array) -> None:
        """Learn from a model's pass."""

    def normalise(self, gradient: Array) -> Array:
        return unit_rms(gradient)

    def difference_weights(self, batch: Batch, index: int, lambda1: float) -> Array:
        """The paper's equation 2: the others keep the seed's answer, and the target leaves it."""
        sign = np.where(batch.state["target"] == index, -lambda1, 1.0)
        return sign[:, None] * batch.state["support"]

    def step(self, batch: Batch) -> Array:
        objectives = [self.objective(batch, index) for index in range(len(self.models))]
        step = self._advance_anywhere(batch, objectives)
        for index, objective in enumerate(objectives):
            self.observe(index, objective, step.neuron_values[index])
        words = self.verdicts(batch, step.rounded, np.stack(step.scores))
        # The next neuron drawn may have a gradient again.
        batch.state["flat"] = np.where(step.has_gradient, 0, batch.state["flat"] + 1)
        words[(words == GO_ON) & (batch.state["flat"] >= _FLAT_STEPS)] = reasons.FLAT
        words[(words == GO_ON) & step.washed_out] = reasons.WASHED_OUT
        batch.inputs = np.where(per_row(words == GO_ON, step.moved), step.moved, step.rounded)
        return words

    def _advance_anywhere(self, batch: Batch, objectives: Sequence[Objective]) -> Advance:
        if self.compiled:
            if results := self.compiled(batch.seeds, batch.inputs, objectives, self.rng):
                return results
            self.compiled = None

        def slopes(inputs: Array) -> list[Slope]:
            return [m.gradient(inputs, own) for m, own in zip(self.models, objectives, strict=True)]

        return self.advance(batch.seeds, batch.inputs, slopes, self.rng)

    def advance(
        self, seeds: Array, inputs: Array, slopes: Callable[[Array], list[Slope]], rng: Generator
    ) -> Advance:
        """All the arithmetic of a step. It changes no array in place, so that it can be traced."""
        space = self.constraint.space
        rounded = self.constraint.snap(seeds, inputs)
        passes = slopes(rounded)
        gradient = reduce(np.add, (own.gradient for own in passes))
        steepest = np.abs(flat(gradient)).max(axis=1)
        # XLA's maximum may pass over a NaN, but a sum does not.
        usable = np.isfinite(flat(gradient).sum(axis=1)) & (steepest > 0)
        gradient = np.where(per_row(usable, gradient), gradient, 0)
        direction = self.normalise(gradient * space.scale if space.has_columns else gradient)
        moved = self.constraint.step(seeds, inputs, direction, self.step_size, rng)
        scores, _, neuron_values = map(list, zip(*passes, strict=True))
        washed_out = space.washed_out(seeds, rounded)
        return Advance(rounded, moved, usable, washed_out, scores, neuron_values)
