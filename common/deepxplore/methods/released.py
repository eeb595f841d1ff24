"""The rule of the authors' released code, which differs from their paper.

It never clips or rounds, and claims any input on which the models disagree. What it claims is
counted and saved as it is. It becomes a finding only if the gate accepts it once it is made valid.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..constraints import Constraint
from ..core import reasons
from ..core.arrays import Array, Generator, flat, per_row
from ..core.errors import InputError
from ..criteria import Criterion
from ..judging.batch import Batch, Rows
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from ..models.base import Model
from ..models.objective import Objective
from .ascent import raising
from .base import GO_ON, PROPOSE, Stepper
from .deepxplore import DeepXplore

_SCORES = ("logits", "probabilities", "tangents")


@dataclass(frozen=True)
class Released(DeepXplore):
    """Each data set supplies the last three settings.

    Attributes:
        target: As in the authors' code, the first model by default.
        unit: The size of 1 in that code, in levels: 255 where it has pixels between 0 and 1.
        light_gain: Lighting moves by the step times this times the gradient's mean.
        scores: What the objective adds up: "logits", "probabilities", or the "tangents" of half of
            each angle, which is what the steering models have ahead of their last layer.
    """

    target: int | None = 0
    unit: float = 1.0
    light_gain: float = 1.0
    scores: str = "logits"
    name = "released"
    counts_claims = True
    dataset_settings: ClassVar = {
        **DeepXplore.dataset_settings,
        **{name: f"released_{name}" for name in ("unit", "light_gain", "scores")},
    }

    def check(self, models: Sequence[Model], criteria: Sequence[Criterion | None]) -> None:
        super().check(models, criteria)
        if self.scores not in _SCORES or len(models) < 2:
            raise InputError(
                "The released method needs two models or more, and scores from "
                f"{', '.join(_SCORES)}."
            )

    def check_constraint(self, constraint: Constraint) -> None:
        if type(constraint).unchecked_move is Constraint.unchecked_move or constraint.batch_size:
            raise InputError(
                f"The authors' code has no {constraint.name} constraint. Use lighting, occlusion, "
                "blackout, or a data set's own."
            )

    def start(self, gate: Gate, tracker: Tracker, rng: Generator) -> Stepper[Any]:
        return _Unchecked(self, gate, tracker, rng)


@dataclass
class _Aim(Rows):
    """A neuron per model, drawn once for each seed, and the latest scores by seed and model."""

    target: Array
    neurons: Array
    scores: Array


class _Unchecked(Stepper[_Aim]):
    def __init__(self, method: Released, gate: Gate, tracker: Tracker, rng: Generator) -> None:
        super().__init__(gate, tracker, rng)
        self._method = method
        self._link = self.oracle.link if method.scores == "probabilities" else "identity"
        # The authors count coverage over what they claim, which is not the run's findings.
        criteria = tracker.findings if method.lambda2 else {}
        self._covered = {
            at: criterion.start(criterion.layers) for at, criterion in criteria.items()
        }

    def admit(self, batch: Batch[_Aim]) -> None:
        count, target = len(batch), np.full(len(batch), self._method.target)
        if self._method.target is None:
            target = self.rng.integers(len(self.models), size=count)
        neurons = np.zeros((count, len(self.models)), int)
        for at, criterion in self._covered.items():
            uncovered = np.flatnonzero(~criterion.covered.all(axis=1))
            choices = uncovered if len(uncovered) else len(criterion.covered)
            neurons[:, at] = self.rng.choice(choices, count)
        batch.state = _Aim(target, neurons, batch.scores_by_seed.copy())

    def _objective(self, batch: Batch[_Aim], at: int) -> Objective:
        method, aim = self._method, batch.state
        if method.scores == "tangents":  # The slope of tan(angle / 2), at the last angle seen.
            support = (1 + np.tan(aim.scores[:, at] / 2) ** 2) / 2
        elif self._link == "identity":
            support = self.oracle.score_support(batch.seed_scores)
        else:
            support = self.oracle.support(batch.seed_scores)
        weights = np.where(aim.target == at, -method.lambda1, 1.0)[:, None] * support
        if at not in self._covered:
            return Objective(weights, self._link)
        granularity = self._covered[at].granularity
        return raising(weights, self._link, aim.neurons[:, at, None], method.lambda2, granularity)

    def step(self, batch: Batch[_Aim]) -> Array:
        method, inputs = self._method, batch.inputs
        slopes = [
            model.gradients.of(inputs, self._objective(batch, at))
            for at, model in enumerate(self.models)
        ]
        scores = np.stack([slope.scores for slope in slopes])
        batch.state.scores = scores.swapaxes(0, 1)
        verdicts = np.full(len(batch), GO_ON, object)
        verdicts[self.claim.margin(scores, batch.seed_scores) > 0] = PROPOSE
        verdicts[self.claim.failures(scores).any(axis=0)] = reasons.MODEL_FAILED
        if len(claimed := inputs[verdicts == PROPOSE]):
            for at, criterion in self._covered.items():
                measure = self.models[at].neurons.measure
                criterion.update(measure(claimed, criterion.granularity, criterion.wants_scaled)[1])

        unit = method.unit * self.constraint.space.scale
        gradient = np.nan_to_num(sum(slope.gradient for slope in slopes) * unit)
        gradient /= per_row(np.sqrt(np.square(flat(gradient)).mean(axis=1)) + 1e-5, gradient)
        size = (method.step or self.constraint.usual_step) * unit
        moved = self.constraint.unchecked_move(inputs, gradient, size, method.light_gain, self.rng)
        going = per_row(verdicts == GO_ON, inputs)
        batch.inputs = np.where(going, moved, inputs).astype(inputs.dtype)
        return verdicts
