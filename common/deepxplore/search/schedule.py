"""The tasks of a run, in order. A task is one search on one seed."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..readers.seeds import Seeds


@dataclass(frozen=True)
class Schedule:
    seeds: Seeds
    order: Array
    searches_per_seed: int

    @classmethod
    def draw(cls, seeds: Seeds, count: int, searches_per_seed: int, random_seed: int) -> "Schedule":
        """`count` seeds at random. None comes twice before all have come once."""
        rng = np.random.default_rng([random_seed, 0])
        rounds = [rng.permutation(len(seeds)) for _ in range(-(-count // len(seeds)))]
        return cls(seeds, np.concatenate(rounds)[:count], searches_per_seed)

    def __len__(self) -> int:
        return len(self.order) * self.searches_per_seed

    def position(self, task: int) -> int:
        return int(self.order[task // self.searches_per_seed])

    def name(self, task: int) -> int | str:
        return self.seeds.names[self.position(task)]

    def read(self, task: int) -> Array:
        return self.seeds.load([self.position(task)])[0]

    def digests(self) -> dict[str, str]:
        """A hash of each seed that the run uses, by name."""
        positions = np.unique(self.order).tolist()
        return {str(self.seeds.names[at]): self.seeds.digest(at) for at in positions}
