"""Which seed each visit of a run goes to."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.seeds import Seeds


@dataclass(frozen=True)
class Schedule:
    seeds: Seeds
    order: Array
    visits_per_seed: int

    @classmethod
    def draw(cls, seeds: Seeds, count: int, visits_per_seed: int, random_seed: int) -> "Schedule":
        """`count` seeds at random. None comes twice before all have come once."""
        rng = np.random.default_rng([random_seed, 0])
        rounds = [rng.permutation(len(seeds)) for _ in range(-(-count // len(seeds)))]
        return cls(seeds, np.concatenate(rounds)[:count], visits_per_seed)

    def __len__(self) -> int:
        return len(self.order) * self.visits_per_seed

    def position(self, visit: int) -> int:
        return int(self.order[visit // self.visits_per_seed])

    def name(self, visit: int) -> int | str:
        return self.seeds.names[self.position(visit)]

    def read(self, visit: int) -> Array:
        return self.seeds.load([self.position(visit)])[0]

    def digests(self) -> dict[str, str]:
        """A hash of each seed that the run uses, by name."""
        positions = np.unique(self.order).tolist()
        return {str(self.seeds.names[at]): self.seeds.digest(at) for at in positions}
