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
from .offsets import Offsets

_PATIENCE = 200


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
        if self.lambda2 and any(c and c.granularity == PREACTIVATION for c in criteria):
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
        pushed = {at: targets.criterion.granularity for at, targets in ascent.targets.items()}
        offsets = Offsets(ascent, gate.constraint, pushed)
        return offsets if offsets.suits else ascent


class _NeuronTargets:
    """Draws uncovered neurons to push, and gives up on those that never move."""

    def __init__(self, criterion: Criterion, abandoned: Array) -> None:
        self.criterion = criterion
        self._abandoned = abandoned
        self._goals = np.broadcast_to(np.asarray(criterion.goals()), criterion.covered.shape)
        self._tries = np.zeros(len(abandoned), int)
        self._least = np.full(len(abandoned), np.inf)
        self._most = np.full(len(abandoned), -np.inf)

    def draw(self, count: int, rng: Generator) -> tuple[Array, Array, Array]:
        """Neurons, weights and goals, each [count, 1]. The weights are 0 when nothing is left."""
        open_cells = np.flatnonzero(~self.criterion.covered & ~self._abandoned[:, None])
        cells = rng.choice(open_cells, (count, 1)) if len(open_cells) else np.zeros((count, 1), int)
        neurons, within = np.divmod(cells, self.criterion.cells)
        weights = np.full((count, 1), float(len(open_cells) > 0))
        return neurons, weights, self._goals[neurons, within]

    def observe(self, neurons: Array, values: Array) -> None:
        np.add.at(self._tries, neurons, 1)
        np.fmin.at(self._least, neurons, values)
        np.fmax.at(self._most, neurons, values)
        self._abandoned |= (self._tries >= _PATIENCE) & (self._least == self._most)


class _Stepper(Ascent):
    def __init__(self, method: DeepXplore, gate: Gate, tracker: Tracker, rng: Generator) -> None:
        super().__init__(gate, tracker, rng)
        self.method = method
        self.step_size = method.step or self.constraint.usual_step
        self.targets = {
            index: _NeuronTargets(criterion, tracker.abandoned[index])
            for index, criterion in tracker.findings.items()
            if method.lambda2 and criterion.goals() is not None
        }

    def begin_push(self, batch: Batch[Any]) -> Push:
        target = self.rng.integers(len(self.models), size=len(batch))
        if self.method.target is not None:
            target[:] = self.method.target
        push = Push(target, self.oracle.support(batch.seed_scores), np.zeros_like(target))
        if self.constraint.may_stand_still:
            gradient, steady = np.zeros(batch.seeds.shape, np.float32), np.zeros(len(batch), bool)
            push.last = Pass(batch.seeds.copy(), batch.scores_by_seed.copy(), gradient, steady)
        return push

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
