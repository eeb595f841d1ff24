"""DeepGauge's criteria on each layer's most active neurons (Ma et al., ASE 2018)."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.errors import check_number
from .base import Coverage, Criterion


@dataclass(eq=False)
class _Top(Criterion):
    k: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("k", self.k, least=1)

    def _top(self, values: Array) -> Array:
        """Marks each layer's k largest per input. Of equal values, the first ones count."""
        marks = np.ones(values.shape, bool)
        for _, span in self.spans():
            layer = values[:, span]
            if layer.shape[1] > self.k:
                last = np.partition(layer, -self.k, axis=1)[:, [-self.k]]
                above, level = layer > last, layer == last
                room = self.k - above.sum(axis=1, keepdims=True)
                marks[:, span] = above | (level & (level.cumsum(axis=1) <= room))
        return marks

    def hits(self, values: Array) -> Array:
        return np.asarray(self._top(values).any(axis=0))


@dataclass(eq=False)
class TKNC(_Top):
    """Top-k neuron coverage: neurons that were among their layer's `k` largest for some input."""

    name = "tknc"

    @property
    def rule(self) -> str:
        return f"neurons that some input puts among their layer's {self.k} largest"

    def goals(self) -> Array:
        return np.array(np.inf)


@dataclass(eq=False)
class TKNP(_Top):
    """Top-k neuron patterns: how many distinct combinations of the layers' top-`k` sets occur."""

    name = "tknp"
    cells = 0

    @property
    def rule(self) -> str:
        return f"distinct patterns of each layer's {self.k} largest neurons"

    def _reset(self, layers: Mapping[str, int]) -> None:
        super()._reset(layers)
        self.patterns: dict[str | None, set[bytes]] = {path: set() for path in (None, *layers)}

    def update(self, values: Array) -> None:
        marks = self._top(values)
        for path, span in ((None, slice(None)), *self.spans()):
            rows = {row.tobytes() for row in np.packbits(marks[:, span], axis=1)}
            self.patterns[path].update(
                hashlib.blake2b(row, digest_size=16).digest() for row in rows
            )

    def merge(self, other: Criterion) -> None:
        super().merge(other)
        assert isinstance(other, TKNP)
        for patterns, others in zip(self.patterns.values(), other.patterns.values(), strict=True):
            patterns |= others

    def result(self) -> Coverage:
        layers = {
            path: {"covered": len(self.patterns[path]), "total": None} for path in self.layers
        }
        covered = len(self.patterns[None])
        return Coverage(self.name, self.definition, covered, None, layers, {}, self)
