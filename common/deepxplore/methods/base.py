"""A method is a set of settings. It makes a stepper, which moves batches for the one loop."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from ..constraints import Constraint, Features, Lighting, Linf
from ..core import reasons
from ..core.arrays import Array, Generator
from ..core.errors import check_number
from ..core.space import Space
from ..criteria import Criterion, NeuronCoverage
from ..judging.batch import Batch
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from ..models.base import Model
from ..oracles.base import Oracle

GO_ON = ""
PROPOSE = "propose"


class Stepper(ABC):
    """The working state of a method during one search."""

    moves_first = False
    """Whether a step moves and then looks. Gradient steps look first."""

    def __init__(self, gate: Gate, tracker: Tracker, rng: Generator) -> None:
        self.gate = gate
        self.models = gate.models
        self.oracle = gate.oracle
        self.constraint = gate.constraint
        self.tracker = tracker
        self.rng = rng

    def admit(self, batch: Batch) -> None:  # noqa: B027
        """Add this method's state for new seeds."""

    @abstractmethod
    def step(self, batch: Batch) -> Array:
        """Look at the inputs, and move those that go on.

        Returns a word per row: GO_ON, PROPOSE (send `batch.inputs` to the gate), or a reason
        to give up.
        """

    def forget(self, visits: Array) -> None:  # noqa: B027
        """Drop what is kept outside the batch for these finished seeds."""

    def look(self, batch: Batch) -> tuple[Array, Array]:
        """Scores and verdicts of `batch.inputs`. What seems a finding is run again alone."""
        scores = self.gate.scores(batch.inputs)
        if not all(model.batch_independent for model in self.models):
            rows = self.gate.disagree(scores)
            scores[:, rows] = self.gate.scores(batch.inputs[rows], alone=True)
        return scores, self.verdicts(batch, batch.inputs, scores)

    def verdicts(self, batch: Batch, inputs: Array, scores: Array) -> Array:
        """What the scores of rounded inputs alone decide."""
        words = np.full(len(batch), GO_ON, object)
        words[self.gate.accepts(batch, inputs, scores)] = PROPOSE
        words[self.gate.failed(scores)] = reasons.MODEL_FAILED
        return words


@dataclass(frozen=True)
class Method(ABC):
    """Settings of a search.

    Attributes:
        iterations: The most steps spent on one seed.
    """

    iterations: int = field(default=50, kw_only=True)
    name: ClassVar[str]
    shrinks: ClassVar[bool] = True
    """Whether findings are shrunk by default. The published methods keep theirs as they are."""
    compares_models: ClassVar[bool] = True
    default_seeds: ClassVar[int | None] = None
    default_criterion: ClassVar[type[Criterion]] = NeuronCoverage
    granularity: ClassVar[str | None] = None
    """What a neuron must be in a profile, if the method needs one kind."""

    def __post_init__(self) -> None:
        check_number("iterations", self.iterations, least=1)

    def select(self, count: int) -> list[int]:
        """The indices of the models that the method uses, out of `count`."""
        return list(range(count))

    def profiled(self, count: int) -> list[int]:
        """The indices of the models to measure against a profile, out of `count`."""
        return self.select(count)

    def default_oracle(self, count: int) -> Oracle | None:
        """The oracle for this many models, unless it follows from their outputs."""
        return None

    def default_constraint(self, space: Space) -> Constraint:
        if space.is_picture:
            return Lighting()
        return Features() if space.has_columns else Linf()

    def check(self, models: Sequence[Model], criteria: Sequence[Criterion | None]) -> None:  # noqa: B027
        """Raise if the method cannot run on these, before anything is written."""

    def visits_per_seed(self, models: Sequence[Model]) -> int:
        return 1

    def gate(self, models: Sequence[Model], oracle: Oracle, constraint: Constraint) -> Gate:
        return Gate(models, oracle, constraint)

    @abstractmethod
    def start(self, gate: Gate, tracker: Tracker, rng: Generator) -> Stepper: ...
