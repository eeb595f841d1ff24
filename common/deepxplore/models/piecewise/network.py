"""Operations joined into a graph, and the part of it on which some values depend."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from .operations import Operation

Values = dict[int, Array]
"""By node. Node 0 is the raw input."""


@dataclass(frozen=True)
class Node:
    """An operation on the results of its sources, one after the other; or on `reads` of those."""

    operation: Operation
    sources: tuple[int, ...]
    reads: Array | None = None

    def arguments(self, values: Values) -> Array:
        parts = [values[source] for source in self.sources]
        joined = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return joined if self.reads is None else joined[self.reads]

    def hand_back(self, weights: Array, sizes: Mapping[int, int], totals: Values) -> None:
        """Add weights on its arguments to the `totals` of its sources."""
        ends = np.cumsum([sizes[source] for source in self.sources])
        if self.reads is not None:
            every = np.zeros((ends[-1], weights.shape[1]), weights.dtype)
            every[self.reads], weights = weights, every
        for source, part in zip(self.sources, np.split(weights, ends[:-1]), strict=True):
            totals[source] = totals[source] + part if source in totals else part


@dataclass(frozen=True)
class Network:
    """Nodes come after their sources. `sizes` has each one's number of results."""

    nodes: dict[int, Node]
    sizes: dict[int, int]

    @property
    def last(self) -> int:
        return next(reversed(self.nodes))

    def forward(self, inputs: Array) -> Values:
        values = {0: inputs}
        for number, node in self.nodes.items():
            values[number] = node.operation.forward(node.arguments(values))
        return values

    def outputs(self, inputs: Array) -> Array:
        """The last node's results, for any number of inputs."""
        step = max(1, 2**22 // sum(self.sizes.values()))
        starts = range(0, inputs.shape[1], step)
        return np.hstack([self.forward(inputs[:, at : at + step])[self.last] for at in starts])

    def backward(self, weights: Array, values: Values) -> Array:
        """The gradient of weighted results of the last node."""
        totals = {self.last: weights}
        for number, node in reversed(self.nodes.items()):
            if number in totals:
                slopes = node.operation.backward(totals.pop(number), node.arguments(values))
                node.hand_back(slopes, self.sizes, totals)
        return totals[0]

    def needs(
        self, number: int, wanted: Array, ends: Collection[int] = ()
    ) -> Iterator[tuple[int, Array, Operation | None, Array]]:
        """Backwards from these results of a node, as far as the input or the nodes in `ends`:
        each node, the results needed of it, the operation that gives them, and what that reads.
        """
        needed = {number: [wanted]}
        while needed:
            number = max(needed)
            results = np.unique(np.concatenate(needed.pop(number)))
            if not number or number in ends:
                yield number, results, None, results[:0]
                continue
            operation, reads = self.nodes[number].operation.restricted(results)
            yield number, results, operation, reads
            for source, part in self._by_source(number, reads):
                needed.setdefault(source, []).append(part)

    def _by_source(self, number: int, reads: Array) -> Iterator[tuple[int, Array]]:
        start = 0
        for source in self.nodes[number].sources:
            part = reads[(reads >= start) & (reads < start + self.sizes[source])] - start
            if len(part):
                yield source, part
            start += self.sizes[source]

    def cone(self, number: int, wanted: Array) -> "Cone":
        """What these results of a node depend on. `wanted` is sorted."""
        needs = [*self.needs(number, wanted)][::-1]
        kept = {0: wanted[:0]} | {number: results for number, results, *_ in needs}
        nodes = {}
        for number, _, operation, reads in needs:
            if operation is None:
                continue
            sources, places, start = [], [reads[:0]], 0
            for source, part in self._by_source(number, reads):
                sources.append(source)
                places.append(start + np.searchsorted(kept[source], part))
                start += len(kept[source])
            whole = start == len(reads) and bool(sources)
            nodes[number] = Node(
                operation, (*sources,) or (0,), None if whole else np.concatenate(places)
            )
        return Cone(nodes, {number: len(results) for number, results in kept.items()}, kept)


@dataclass(frozen=True)
class Cone(Network):
    """`kept` says which results of the whole network's nodes these are."""

    kept: dict[int, Array]

    @property
    def field(self) -> Array:
        """The receptive field: the values of the raw input that it reads."""
        return self.kept[0]
