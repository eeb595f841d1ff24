"""A method is a set of settings. It makes a stepper, which moves batches for the one loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple

import numpy as np

from ..constraints import Constraint, Features, Lighting, Linf
from ..core import reasons
from ..core.arrays import Array, Generator
from ..core.errors import InputError, check_number
from ..criteria import Criterion, NeuronCoverage
from ..judging.batch import Batch, Outcome, State
from ..judging.claims import Claim, Disagreement
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from ..models.base import Model
from ..oracles import Oracle
from ..spaces import Space

GO_ON = ""
PROPOSE = "propose"


class Past(NamedTuple):
    """A run's seeds, each with its first task and its name; and what a resumed run has listed."""

    seeds: Iterator[tuple[int, Any, Array]]
    findings: Iterator[tuple[Mapping[str, Any], Array]]
    misses: Iterator[Mapping[str, Any]]


class Stepper(ABC, Generic[State]):
    """Moves batches during one search. `State` is what it keeps of each seed."""

    moves_first = False
    """Whether a step moves and then looks. Gradient steps look first."""

    def __init__(self, gate: Gate, tracker: Tracker, rng: Generator) -> None:
        self.gate = gate
        self.claim = gate.claim
        self.models = gate.models
        self.oracle = gate.claim.oracle
        self.constraint = gate.constraint
        self.tracker = tracker
        self.rng = rng

    @property
    def done_share(self) -> float:
        """How much of the run is done, if that is more than its finished tasks tell."""
        return 0.0

    def take_up(self, past: Past, time_limit: float | None) -> None:
        """Before the first step. What it does not read of the past is not loaded."""

    def begin(self, tasks: Sequence[int]) -> Batch[State] | None:
        """For a method that chooses its own seeds: a batch for the first of these tasks.

        An empty one ends the run.
        """
        return None

    def learn(self, outcomes: Sequence[Outcome]) -> None:
        """See outcomes before they are recorded."""

    def admit(self, batch: Batch[State]) -> None:
        """Set `batch.state` for new seeds."""

    @abstractmethod
    def step(self, batch: Batch[State]) -> Array:
        """Look at the inputs, and move those that go on.

        Returns a verdict per row: GO_ON, PROPOSE (send `batch.inputs` to the gate), or a reason
        to give up.
        """

    def least(self, batch: Batch[State]) -> Array:
        """The proposals that are as small as can be already, so that shrinking would be waste."""
        return np.zeros(len(batch), bool)

    def look(self, batch: Batch[State]) -> tuple[Array, Array]:
        """Scores and verdicts of `batch.inputs`."""
        scores = self.gate.settled_scores(batch, batch.inputs)
        return scores, self.verdicts(batch, batch.inputs, scores)

    def verdicts(self, batch: Batch[State], inputs: Array, scores: Array) -> Array:
        """What the scores of rounded inputs alone decide."""
        verdicts = np.full(len(batch), GO_ON, object)
        verdicts[self.gate.accepts(batch, inputs, scores)] = PROPOSE
        verdicts[self.claim.failed(scores)] = reasons.MODEL_FAILED
        return verdicts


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
    claim: ClassVar[type[Claim]] = Disagreement
    searches_transforms: ClassVar[bool] = False
    """Whether it can search a transform's parameters."""
    searches_shown_seeds: ClassVar[bool] = False
    """Whether it also searches from seeds that show the claim as they are."""
    counts_claims: ClassVar[bool] = False
    """Whether what it proposes is counted and saved as it is, whatever the gate says."""
    keeps_a_suite: ClassVar[bool] = False
    """Whether each search builds on all before it, so that workers cannot share them out."""
    compares_models: ClassVar[bool] = True
    default_seeds: ClassVar[int | None] = None
    default_criterion: ClassVar[type[Criterion]] = NeuronCoverage
    granularity: ClassVar[str | None] = None
    """What a neuron must be in a profile, if the method needs one kind."""
    dataset_settings: ClassVar[Mapping[str, str]] = {}
    """The settings that a data set supplies, each with its name in `Defaults`."""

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

    def check_constraint(self, constraint: Constraint) -> None:
        if constraint.transforms() and not self.searches_transforms:
            raise InputError(
                f"The {self.name} method cannot search a transform such as {constraint.name}. Use "
                "`deepxplore run` or gen_diff.py with --method guided."
            )

    def fitted_constraint(self, constraint: Constraint) -> Constraint:
        """The bound constraint that the gate is to apply, given the one asked for."""
        self.check_constraint(constraint)
        return constraint

    def searches_per_seed(
        self, models: Sequence[Model], criteria: Sequence[Criterion | None], seeds: int
    ) -> int:
        return self.visits_per_seed(models)

    def visits_per_seed(self, models: Sequence[Model]) -> int:
        """How many searches each seed gets."""
        return 1

    @abstractmethod
    def start(self, gate: Gate, tracker: Tracker, rng: Generator) -> Stepper[Any]: ...
