"""Algorithm 1 of Pei et al., SOSP 2017."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..constraints import Lighting
from ..core.arrays import Array, Generator
from ..core.errors import InputError, check_number
from ..criteria import Criterion
from ..judging.batch import Batch
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from ..models.base import Model
from ..models.objective import Objective
from ..models.piecewise import PREACTIVATION
from .ascent import Ascent, Pass, Push, check_target
from .base import Method, Stepper
from .neuron_targets import NeuronTargets
from .offsets import Offsets


@dataclass(frozen=True)
class DeepXplore(Method):
    """The paper's method: push one model off the seed's answer, and uncovered neurons up.

    Attributes:
        lambda1: The weight of the target model against the others.
        lambda2: The weight of the coverage term.
        step: In 255ths of the input range (default 10), or in standard deviations for
            tables (default 0.1).
        target: The index of the model to push. By default it is drawn per seed.
    """

    lambda1: float = 1.0
    lambda2: float = 0.1
    step: float | None = None
    target: int | None = None
    name = "deepxplore"
    shrinks = False
    dataset_settings: ClassVar = {"lambda1": "lambda1", "lambda2": "lambda2", "step": "step"}

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("lambda1", self.lambda1)
        check_number("lambda2", self.lambda2)
        if self.step is not None:
            check_number("step", self.step, strict=True)

    def check(self, models: Sequence[Model], criteria: Sequence[Criterion | None]) -> None:
        check_target(self.target, len(models))
        if self.lambda2 and any(own and own.granularity == PREACTIVATION for own in criteria):
            raise InputError(
                "Neurons before their activation guide only the concolic method. Use that, or "
                "another granularity."
            )
        for model in models:
            model.gradients.require()

    def start(self, gate: Gate, tracker: Tracker, rng: Generator) -> Stepper[Any]:
        ascent = _Stepper(self, gate, tracker, rng)
        if type(gate.constraint) is not Lighting:  # A subclass may step otherwise.
            return ascent
        offsets = Offsets(
            ascent, {at: own.criterion.granularity for at, own in ascent.targets.items()}
        )
        return offsets if offsets.suits else ascent


class _Stepper(Ascent):
    def __init__(self, method: DeepXplore, gate: Gate, tracker: Tracker, rng: Generator) -> None:
        super().__init__(gate, tracker, rng)
        self.method = method
        self.step_size = method.step or self.constraint.usual_step
        self.targets = {
            index: NeuronTargets(criterion, tracker.abandoned[index])
            for index, criterion in tracker.findings.items()
            if method.lambda2 and criterion.goals() is not None
        }

    def admit(self, batch: Batch[Push]) -> None:
        target = self.rng.integers(len(self.models), size=len(batch))
        if self.method.target is not None:
            target[:] = self.method.target
        batch.state = Push(target, self.oracle.support(batch.seed_scores), np.zeros_like(target))
        if self.constraint.may_stand_still:
            batch.state.last = Pass.none(batch)

    def objective(self, push: Push, index: int) -> Objective:
        weights = push.weights(index, self.method.lambda1)
        if index not in self.targets:
            return Objective(weights, self.oracle.link)
        targets = self.targets[index]
        neurons, neuron_weights, goals = targets.draw(len(weights), self.rng)
        neuron_weights = self.method.lambda2 * neuron_weights
        granularity = targets.criterion.granularity
        return Objective(weights, self.oracle.link, neurons, neuron_weights, goals, granularity)

    def observe(self, index: int, objective: Objective, neuron_values: Array) -> None:
        if objective.neurons is not None and np.any(objective.neuron_weights):
            self.targets[index].observe(objective.neurons, neuron_values)
