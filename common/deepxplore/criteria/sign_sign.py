"""Sign-sign coverage, the MC/DC of neural networks (Sun et al., ASE 2018)."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, check_number
from .base import Criterion


@dataclass(eq=False)
class SignSign(Criterion):
    """A neuron is a decision, and those that it reads are its conditions. Two inputs cover a pair
    if the condition and the decision change sign between them, and no other condition does.

    Attributes:
        pairs: A layer with more pairs than this is sampled, a whole decision at a time.
    """

    pairs: int = 2000
    granularity: str = field(default="preactivation", kw_only=True)
    name = "ssc"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("pairs", self.pairs, least=1)
        if self.granularity != "preactivation":
            raise InputError("ssc needs signs, so its granularity must be preactivation.")
        self.decisions: dict[int, Array] = {}
        """The conditions of each decision that counts."""
        self._sampled = False

    def for_model(self, model: Any) -> Self:
        view, fitted, rng = model.neurons.piecewise(), copy.copy(self), np.random.default_rng(0)
        fitted.decisions = {}
        for start, end in zip(view.starts[1:], view.starts[2:], strict=False):
            count = 0
            for neuron in rng.permutation(np.arange(start, end)).tolist():
                conditions = view.conditions(neuron)
                if count and count + len(conditions) > self.pairs:
                    fitted._sampled = True
                    break
                count += len(conditions)
                if len(conditions):
                    fitted.decisions[neuron] = conditions
        if not fitted.decisions:
            raise InputError(f"ssc needs two piecewise-linear layers, and {model.name} has one.")
        fitted.decisions = dict(sorted(fitted.decisions.items()))
        return fitted

    @property
    def rule(self) -> str:
        rule = "pairs of neurons in which one alone changes the sign of the next"
        sample = f", in a random sample of about {self.pairs:,} pairs a layer"
        return rule + sample if self._sampled else rule

    def _reset(self, layers: Mapping[str, int]) -> None:
        self.layers = dict(layers)
        self.covered = np.zeros((sum(map(len, self.decisions.values())), 1), bool)
        # Zobrist hashing: a pattern of signs is the XOR of a random key for each positive
        # condition, so flipping one sign is one more XOR.
        self._keys = np.random.default_rng(0).integers(2**63, size=len(self.covered))
        self._seen = [[self._keys[:0]] * 2 for _ in self.decisions]
        """For each decision: the patterns seen with it off, and with it on."""

    def _each(self) -> Iterator[tuple[int, Array, slice]]:
        start = 0
        for decision, conditions in self.decisions.items():
            yield decision, conditions, slice(start, start := start + len(conditions))

    def spans(self) -> Iterator[tuple[str, slice]]:
        """Each layer's pairs, by their decisions."""
        decisions = np.repeat([*self.decisions], [*map(len, self.decisions.values())])
        for path, neurons in super().spans():
            start, end = np.searchsorted(decisions, [neurons.start, neurons.stop]).tolist()
            if end > start:
                yield path, slice(start, end)

    def hits(self, values: Array) -> Array:
        alone = self.start(self.layers)
        alone.update(values)
        return alone.covered

    def update(self, values: Array) -> None:
        for seen, (decision, conditions, span) in zip(self._seen, self._each(), strict=True):
            patterns = np.bitwise_xor.reduce((values[:, conditions] > 0) * self._keys[span], axis=1)
            fires = values[:, decision] > 0
            self._add(seen, [patterns[~fires], patterns[fires]], span)

    def merge(self, other: Criterion) -> None:
        super().merge(other)
        assert isinstance(other, SignSign)
        for seen, theirs, (*_, span) in zip(self._seen, other._seen, self._each(), strict=True):
            self._add(seen, theirs, span)

    def _add(self, seen: list[Array], patterns: list[Array], span: slice) -> None:
        for side, given in enumerate(patterns):
            new, opposite = np.setdiff1d(given, seen[side]), seen[1 - side]
            for start in range(0, len(new) if len(opposite) else 0, 1024):
                neighbours = new[start : start + 1024, None] ^ self._keys[span]
                places = np.minimum(np.searchsorted(opposite, neighbours), len(opposite) - 1)
                self.covered[span, 0] |= (opposite[places] == neighbours).any(axis=0)
            seen[side] = np.union1d(seen[side], new)
