"""MaXplore (Te Wei Lee): push neurons of a convolution past their training maximum.

Unlike the original, inputs stay valid, and a step is scaled so that the steepest value moves by
`step` 255ths of the input range. The report's α = 0.05 is a step of 12.75.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..constraints import Constraint, Linf
from ..core import reasons
from ..core.arrays import Array, Generator, flat, per_row, spans
from ..core.errors import InputError, check_number
from ..criteria import SNAC, Criterion
from ..judging.batch import Batch
from ..judging.claims import Claim, Disagreement, NewRange
from ..judging.claims.new_range import Bounds
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from ..models.base import Model
from ..models.objective import Objective
from ..spaces import Space
from .ascent import Ascent, Push, check_target, raising
from .base import GO_ON, Method, Stepper


@dataclass(frozen=True)
class MaXplore(Method):
    """What the three variants share.

    Attributes:
        layer: The path of the convolution to push.
        target: The index of the model that it belongs to.
    """

    layer: str | None = None
    step: float = 12.75
    target: int = 0
    iterations: int = field(default=10, kw_only=True)
    shrinks = False
    claim: ClassVar[type[Claim]] = NewRange
    compares_models = False
    default_criterion = SNAC
    granularity = "position"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("step", self.step, strict=True)
        check_number("k", getattr(self, "k", 1), least=1)

    @property
    def pushed(self) -> int:
        """The pushed model's index among those that `select` keeps."""
        return self.target if self.compares_models else 0

    def select(self, count: int) -> list[int]:
        check_target(self.target, count)
        return list(range(count)) if self.compares_models else [self.target]

    def profiled(self, count: int) -> list[int]:
        check_target(self.target, count)
        return [self.target]

    def default_constraint(self, space: Space) -> Constraint:
        return Linf(epsilon=float(np.max(space.high - space.low)))

    def check(self, models: Sequence[Model], criteria: Sequence[Criterion | None]) -> None:
        for model in models:
            model.gradients.require()
        self._layers(models[self.pushed])
        criterion = criteria[self.pushed]
        if not self.compares_models and not (
            isinstance(criterion, SNAC) and criterion.granularity == "position"
        ):
            raise InputError(
                f"{self.name} needs each position's training maximum. Use the snac criterion with "
                "a profile made with --granularity position."
            )

    def _layers(self, model: Model) -> dict[str, tuple[int, ...]]:
        convolutions = model.neurons.convolutions()
        if not convolutions or self.layer not in (None, *convolutions):
            raise InputError(
                f"{self.name} needs a convolution of model {model.name}, which has "
                f"{', '.join(list(convolutions)[:8]) or 'none'}. Check the model and --layer."
            )
        if self.layer is None and self.compares_models:
            return convolutions
        path = self.layer or next(iter(convolutions))
        return {path: convolutions[path]}

    def groups(self, model: Model) -> list[tuple[str, Array]]:
        """For each search on a seed: its layer, and the neurons from which it takes the largest."""
        layers = spans(model.neurons.layers("position"))
        return [
            (path, group)
            for path, shape in self._layers(model).items()
            for group in self._split(np.r_[layers[path]].reshape(-1, shape[-1]))
        ]

    @abstractmethod
    def _split(self, neurons: Array) -> Array:
        """Rows of neuron indices, given them as [positions, filters]."""

    def visits_per_seed(self, models: Sequence[Model]) -> int:
        return len(self.groups(models[self.pushed]))

    def start(self, gate: Gate, tracker: Tracker, rng: Generator) -> Stepper[Any]:
        return _PastTheMaximum(self, gate, tracker, rng)


@dataclass(frozen=True)
class OneMaXplore(MaXplore):
    """Ascends every neuron of one convolution in turn. By default from one seed."""

    name = "one-maxplore"
    default_seeds = 1

    def _split(self, neurons: Array) -> Array:
        return neurons.reshape(-1, 1)


@dataclass(frozen=True)
class TopkMaXplore(MaXplore):
    """For each filter of one convolution, ascends its `k` largest outputs on the seed together."""

    k: int = 6
    name = "topk-maxplore"

    def _split(self, neurons: Array) -> Array:
        return neurons.T


@dataclass(frozen=True)
class MultiTopkMaXplore(TopkMaXplore):
    """DeepXplore's difference term, on logits as in the report, plus λ2 times the top-k sum.

    Each filter of every convolution gets a search, which ends at the first disagreement.
    """

    step: float = 38.25
    lambda1: float = 1.5
    lambda2: float = 1.0
    iterations: int = field(default=25, kw_only=True)
    name = "multi-topk-maxplore"
    claim = Disagreement
    compares_models = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("lambda1", self.lambda1)
        check_number("lambda2", self.lambda2)

    def start(self, gate: Gate, tracker: Tracker, rng: Generator) -> Stepper[Any]:
        return _ToDisagreement(self, gate, tracker, rng)


class _RaiseNeurons(Ascent):
    def __init__(self, method: MaXplore, gate: Gate, tracker: Tracker, rng: Generator) -> None:
        super().__init__(gate, tracker, rng)
        self.method, self.step_size = method, method.step
        self._groups = method.groups(self.models[method.pushed])
        self._count = min(getattr(method, "k", 1), *(len(group) for _, group in self._groups))

    def begin_push(self, batch: Batch[Any]) -> Push:
        values = self.models[self.method.pushed].neurons.measure(batch.seeds, "position")[1]
        layers, neurons = np.empty(len(batch), object), np.zeros((len(batch), self._count), int)
        for row, task in enumerate(batch.tasks):
            layers[row], group = self._groups[task % len(self._groups)]
            neurons[row] = group[np.argsort(-values[row, group], kind="stable")[: self._count]]
        batch.goal = Bounds(layers, neurons, np.take_along_axis(values, neurons, 1))
        target = np.full(len(batch), self.method.pushed)
        support = self.oracle.score_support(batch.seed_scores)
        return Push(target, support, np.zeros_like(target), neurons)

    def normalise(self, gradient: Array) -> Array:
        steepest = np.abs(flat(gradient)).max(axis=1)
        return gradient / per_row(np.where(steepest > 0, steepest, 1), gradient)


class _PastTheMaximum(_RaiseNeurons):
    def admit(self, batch: Batch[Push]) -> None:
        super().admit(batch)
        criterion = self.tracker.findings[0]
        assert isinstance(criterion, SNAC)
        batch.goal.bounds = np.maximum(batch.goal.bounds, criterion.upper[batch.goal.neurons])

    def objective(self, push: Push, index: int) -> Objective:
        return raising(np.zeros_like(push.support), "identity", push.neurons, 1, "position")

    def verdicts(self, batch: Batch[Push], inputs: Array, scores: Array) -> Array:
        """As in the report, every step is taken before the result is looked at."""
        verdicts = np.full(len(batch), GO_ON, object)
        last = batch.iterations >= self.method.iterations
        verdicts[last] = super().verdicts(batch[last], inputs[last], scores[:, last])
        verdicts[last & (verdicts == GO_ON)] = reasons.BELOW_MAXIMUM
        return verdicts


class _ToDisagreement(_RaiseNeurons):
    method: MultiTopkMaXplore

    def objective(self, push: Push, index: int) -> Objective:
        weights = push.weights(index, self.method.lambda1)
        if index != self.method.target:
            return Objective(weights)
        return raising(weights, "identity", push.neurons, self.method.lambda2, "position")
