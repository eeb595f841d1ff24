"""The seeds being searched at one moment, and what became of each."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..core.arrays import Array

FOUND = "found"
ALREADY_DISAGREED = "already_disagreed"
NOT_FOUND = "not_found"
UNREADABLE = "unreadable"


@dataclass
class Batch:
    """Parallel arrays with a row per seed.

    Attributes:
        visits: Each row's place in the run's order of seeds.
        inputs: Where the search stands. Within the constraint, but not rounded.
        state: Whatever the method keeps per seed.
    """

    visits: Array
    seeds: Array
    inputs: Array
    iterations: Array
    state: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def start(cls, visits: Array, seeds: Array, scores: Array) -> "Batch":
        state = {"seed_scores": scores.swapaxes(0, 1)}
        return cls(visits, seeds, seeds.copy(), np.zeros(len(seeds), int), state)

    def __len__(self) -> int:
        return len(self.visits)

    @property
    def seed_scores(self) -> Array:
        """[models, inputs, outputs], as oracles read them."""
        return self.state["seed_scores"].swapaxes(0, 1)

    def __getitem__(self, rows: Array) -> "Batch":
        state = {name: values[rows] for name, values in self.state.items()}
        arrays = (self.visits, self.seeds, self.inputs, self.iterations)
        visits, seeds, inputs, iterations = (values[rows] for values in arrays)
        return Batch(visits, seeds, inputs, iterations, state)


def join(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    visits, seeds, inputs, iterations = (
        np.concatenate([getattr(batch, name) for batch in batches])
        for name in ("visits", "seeds", "inputs", "iterations")
    )
    state = {name: np.concatenate([b.state[name] for b in batches]) for name in batches[0].state}
    return Batch(visits, seeds, inputs, iterations, state)


@dataclass
class Outcome:
    """What became of one visit to a seed.

    Attributes:
        facts: The fields of its line in the run folder.
    """

    visit: int
    status: str
    facts: dict[str, Any]
    seed: Array | None = None
    finding: Array | None = None
