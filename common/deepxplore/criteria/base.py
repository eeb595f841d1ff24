"""The interface of a coverage criterion. It works on arrays and knows nothing of Keras."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError

GRANULARITIES = {
    "channel": "a neuron is one channel, averaged over its positions",
    "position": "a neuron is one position of one channel",
    "preactivation": "a neuron is one position of one channel, before its activation",
}


@dataclass(frozen=True)
class Coverage:
    """One criterion's result for one model.

    Attributes:
        total: None for a criterion that counts without an upper bound.
        layers: `covered` and `total` for each layer, by path.
        uncovered: For each layer, the neurons with nothing covered.
    """

    criterion: str
    definition: str
    covered: int
    total: int | None
    layers: dict[str, dict[str, Any]]
    uncovered: dict[str, list[int]] = field(repr=False)
    state: "Criterion" = field(repr=False, compare=False)
    skipped_layers: dict[str, str] = field(default_factory=dict, repr=False)

    def merge(self, *others: "Coverage") -> "Coverage":
        """The coverage of all these sets of inputs together."""
        merged = self.state.start(self.state.layers)
        for part in (self, *others):
            merged.merge(part.state)
        return replace(merged.result(), skipped_layers=self.skipped_layers)

    def to_dict(self) -> dict[str, Any]:
        return {**{k: v for k, v in vars(self).items() if k != "state"}, "fraction": self.fraction}

    @property
    def fraction(self) -> float | None:
        return self.covered / self.total if self.total else None


@dataclass(eq=False)
class Criterion(ABC):
    """Each neuron has `cells` things to cover. Subclass this and define `hits`.

    Define `goals` too, and the criterion can guide a search.
    """

    granularity: str = field(default="channel", kw_only=True)
    name: ClassVar[str] = "custom"

    def __post_init__(self) -> None:
        if self.granularity not in GRANULARITIES:
            raise InputError(
                f"granularity must be one of {', '.join(GRANULARITIES)}, not {self.granularity!r}."
            )

    @property
    def cells(self) -> int:
        return 1

    @property
    def wants_scaled(self) -> bool:
        """Whether each layer's output is mapped to [0, 1] per input before `hits` sees it."""
        return False

    @property
    def rule(self) -> str:
        """What is covered, in words."""
        return type(self).__name__

    @abstractmethod
    def hits(self, values: Array) -> Array:
        """The cells [neurons, cells] that any row of `values` [inputs, neurons] covers."""

    def goals(self) -> Array | None:
        """For each cell, a raw value to push its neuron towards; infinity means just up."""
        return None

    def for_model(self, model: Any) -> Self:
        """A copy that knows what it needs of a model's wiring."""
        return self

    def start(self, layers: Mapping[str, int]) -> Self:
        """A copy with nothing covered, for a model with these numbers of neurons."""
        fresh = copy.copy(self)
        fresh._reset(layers)
        return fresh

    def _reset(self, layers: Mapping[str, int]) -> None:
        self.layers = dict(layers)
        self.covered = np.zeros((sum(layers.values()), self.cells), bool)

    def update(self, values: Array) -> None:
        if len(values):
            self.covered |= np.reshape(self.hits(values), self.covered.shape)

    def merge(self, other: "Criterion") -> None:
        """Add what another run of the same criterion covered on the same model."""
        same_layers = [*other.layers.values()] == [*self.layers.values()]
        if other.definition != self.definition or not same_layers:
            raise InputError("Coverage merges only for the same criterion and the same layers.")
        self.covered |= other.covered

    @property
    def definition(self) -> str:
        return f"{self.rule}; {GRANULARITIES[self.granularity]}"

    def spans(self) -> Iterator[tuple[str, slice]]:
        """Each layer's path and its columns among the neurons."""
        start = 0
        for path, count in self.layers.items():
            yield path, slice(start, start + count)
            start += count

    def result(self) -> Coverage:
        layers, uncovered = {}, {}
        for path, span in self.spans():
            cells = self.covered[span]
            layers[path] = {"covered": int(cells.sum()), "total": cells.size}
            if missing := np.flatnonzero(~cells.any(axis=1)).tolist():
                uncovered[path] = missing
        covered, total = int(self.covered.sum()), self.covered.size
        return Coverage(self.name, self.definition, covered, total, layers, uncovered, self)
