"""The seeds being searched at one moment, and what became of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import numpy as np

from ..core.arrays import Array

FOUND = "found"
ALREADY_DISAGREED = "already_disagreed"
NOT_FOUND = "not_found"
UNREADABLE = "unreadable"
CLAIMED = "claimed"

State = TypeVar("State")


@dataclass
class Rows:
    """Subclass this with fields that have a row per seed: arrays, other `Rows`, or None."""

    def __getitem__(self, rows: Array | int) -> Self:
        return type(self)(
            *(field if field is None else field[rows] for field in vars(self).values())
        )


def join(parts: Sequence[Any]) -> Any:
    """Arrays or `Rows`, one after the other."""
    if len(parts) == 1 or parts[0] is None:
        return parts[0]
    if not isinstance(parts[0], Rows):
        return np.concatenate(parts)
    return type(parts[0])(*map(join, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass
class Batch(Rows, Generic[State]):
    """Seeds under way.

    Attributes:
        tasks: Each row's place in the run's schedule. A task is one search on one seed.
        inputs: Where the search stands. Within the constraint, but not rounded.
        scores_by_seed: The seeds' scores, [inputs, models, outputs].
        goal: What the claim must know of each seed, if anything.
        state: What the method keeps of each seed. Nothing else reads it.
        amounts, grid: Under a transform, the parameters that gave `inputs`, and what the fixed
            grid showed.
    """

    tasks: Array
    seeds: Array
    inputs: Array
    iterations: Array
    scores_by_seed: Array
    goal: Any = None
    state: State = None  # type: ignore[assignment]
    amounts: Any = None
    grid: Any = None

    @classmethod
    def start(cls, tasks: Array, seeds: Array, scores: Array) -> Self:
        return cls(tasks, seeds, seeds.copy(), np.zeros(len(seeds), int), scores.swapaxes(0, 1))

    def __len__(self) -> int:
        return len(self.tasks)

    @property
    def seed_scores(self) -> Array:
        """[models, inputs, outputs], as oracles read them."""
        return self.scores_by_seed.swapaxes(0, 1)


@dataclass
class Outcome:
    """What became of one task.

    Attributes:
        facts: The fields of its line in the run folder.
        proposal: The input that the gate judged, whether or not it passed.
        claimed: What the method proposed, before it was made valid, if that is to be kept.
        seed_task: Where the method chose the seed itself: a task of that seed.
    """

    task: int
    status: str
    facts: dict[str, Any]
    seed: Array | None = None
    finding: Array | None = None
    proposal: Array | None = None
    twin: Array | None = None
    claimed: Array | None = None
    seed_task: int | None = None

    @property
    def origin(self) -> int:
        """A task of its seed."""
        return self.task if self.seed_task is None else self.seed_task
