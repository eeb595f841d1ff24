"""The three operations of which a piecewise-linear network is made.

Arrays have a row per value and a column per input, which suits sparse matrices.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...core.arrays import Array


def sparse() -> Any:
    """Imported late, so that commands start quickly."""
    import scipy.sparse

    return scipy.sparse


def selection(indices: Array, size: int, weights: Any = 1.0) -> Any:
    """The matrix that takes these values out of `size`. An index of -1 takes a zero."""
    taken = indices.ravel() >= 0
    values = np.broadcast_to(np.asarray(weights, np.float32), indices.shape).ravel()[taken]
    starts = np.concatenate([[0], taken.cumsum()])
    return sparse().csr_array((values, indices.ravel()[taken], starts), (indices.size, size))


class Operation(ABC):
    @abstractmethod
    def forward(self, values: Array) -> Array: ...

    @abstractmethod
    def backward(self, weights: Array, values: Array) -> Array:
        """Weights on the results, as weights on the arguments, in the piece where `values` lie."""

    @abstractmethod
    def interval(self, low: Array, high: Array) -> tuple[Array, Array]:
        """Bounds on the results, from bounds on the arguments."""

    @abstractmethod
    def relaxed(self, weights: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """Weights and a constant on the arguments, whose sum is never below that of `weights`."""

    @abstractmethod
    def restricted(self, wanted: Array) -> tuple["Operation", Array]:
        """An operation that gives only these results, and the arguments that it reads."""

    @abstractmethod
    def piece(self, values: Array) -> tuple["Affine", "Affine | None"]:
        """What it is around one input, and its walls: sums that are not negative in that piece."""


@dataclass(frozen=True)
class Affine(Operation):
    """A sparse matrix, and then perhaps one dense kernel on each run of its results.

    Attributes:
        pick: The results to keep, in their order, if not all.
    """

    matrix: Any
    bias: Array
    kernel: Array | None = None
    pick: Array | None = None

    @classmethod
    def of(cls, matrix: Any, bias: Any = 0.0) -> "Affine":
        return cls(matrix, np.broadcast_to(np.float32(bias), matrix.shape[0]))

    @cached_property
    def _transposed(self) -> Any:
        return self.matrix.T

    def _product(self, values: Array) -> Array:
        results, columns = self.matrix @ values, values.shape[1]
        if self.kernel is not None:
            results = self.kernel.T @ results.reshape(-1, len(self.kernel), columns)
        results = results.reshape(-1, columns)
        return results if self.pick is None else results[self.pick]

    def forward(self, values: Array) -> Array:
        return self._product(values) + self.bias[:, None]

    def backward(self, weights: Array, values: Array) -> Array:
        if self.kernel is not None:
            (length, width), columns = self.kernel.shape, weights.shape[1]
            if self.pick is not None:
                every = np.zeros((self.matrix.shape[0] // length * width, columns), weights.dtype)
                every[self.pick], weights = weights, every
            weights = (self.kernel @ weights.reshape(-1, width, columns)).reshape(-1, columns)
        return self._transposed @ weights

    def interval(self, low: Array, high: Array) -> tuple[Array, Array]:
        kernel = None if self.kernel is None else np.abs(self.kernel)
        radius = replace(self, matrix=abs(self.matrix), kernel=kernel)._product((high - low) / 2)
        centre = self.forward((high + low) / 2)
        return centre - radius, centre + radius

    def relaxed(self, weights: Array, low: Array, high: Array) -> tuple[Array, Array]:
        return self.backward(weights, low), self.bias @ weights

    def restricted(self, wanted: Array) -> tuple["Affine", Array]:
        rows, pick = wanted, None
        if self.kernel is not None:
            length, width = self.kernel.shape
            runs, channels = np.divmod(wanted if self.pick is None else self.pick[wanted], width)
            runs, places = np.unique(runs, return_inverse=True)
            rows = (runs[:, None] * length + np.arange(length)).ravel()
            pick = places * width + channels
        part = self.matrix[rows]
        reads, columns = np.unique(part.indices, return_inverse=True)
        matrix = sparse().csr_array((part.data, columns, part.indptr), (len(rows), len(reads)))
        return Affine(matrix, self.bias[wanted], self.kernel, pick), reads

    def piece(self, values: Array) -> tuple["Affine", None]:
        return self, None


@dataclass(frozen=True)
class Kink(Operation):
    """ReLU, with a slope of at most 1 for each negative value."""

    slope: Array

    def _slopes(self, values: Array) -> Array:
        return np.where(values > 0, np.float32(1), self.slope[:, None])

    def forward(self, values: Array) -> Array:
        return np.maximum(values, self.slope[:, None] * values)

    def backward(self, weights: Array, values: Array) -> Array:
        return weights * self._slopes(values)

    def interval(self, low: Array, high: Array) -> tuple[Array, Array]:
        ends = np.stack([self.forward(point) for point in (low, np.clip(0, low, high), high)])
        return ends.min(axis=0), ends.max(axis=0)

    def relaxed(self, weights: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """The chord lies above it, and the straight line of its longer side below."""
        below, bent = self._slopes(low + high), (low < 0) & (high > 0)
        rise = self.forward(high) - self.forward(low)
        chord = np.where(bent, rise / np.where(bent, high - low, 1), below)
        offset = np.where(bent, self.forward(low) - chord * low, 0)
        return weights * np.where(weights > 0, chord, below), offset[:, 0] @ np.maximum(weights, 0)

    def restricted(self, wanted: Array) -> tuple["Kink", Array]:
        return Kink(self.slope[wanted]), wanted

    def piece(self, values: Array) -> tuple[Affine, Affine]:
        every, signs = np.arange(len(values)), np.where(values[:, 0] > 0, 1, -1)
        slopes = selection(every, len(every), self._slopes(values)[:, 0])
        return Affine.of(slopes), Affine.of(selection(every, len(every), signs))


@dataclass(frozen=True)
class Maximum(Operation):
    """The largest of the arguments in each row of `windows`."""

    windows: Array
    size: int

    @cached_property
    def _spread(self) -> Any:
        return selection(self.windows, self.size).T

    def _to(self, places: Array, weights: Array) -> Array:
        """Each result's weight goes to one place in its window."""
        chosen = places[:, None] == np.arange(self.windows.shape[1])[:, None]
        return self._spread @ (chosen * weights[:, None]).reshape(self.windows.size, -1)

    def forward(self, values: Array) -> Array:
        return values[self.windows].max(axis=1)

    def backward(self, weights: Array, values: Array) -> Array:
        return self._to(values[self.windows].argmax(axis=1), weights)

    def interval(self, low: Array, high: Array) -> tuple[Array, Array]:
        return self.forward(low), self.forward(high)

    def relaxed(self, weights: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """At least the argument with the best lower bound; just that, if no other can pass it."""
        surest = low[self.windows].argmax(axis=1)
        others = self.windows != np.take_along_axis(self.windows, surest, axis=1)
        rival = np.where(others, high[self.windows, 0], -np.inf).max(axis=1, keepdims=True)
        capped = np.where(rival > self.forward(low), np.maximum(weights, 0), 0)
        return self._to(surest, weights - capped), self.forward(high)[:, 0] @ capped

    def restricted(self, wanted: Array) -> tuple["Maximum", Array]:
        reads, places = np.unique(self.windows[wanted], return_inverse=True)
        return Maximum(places.reshape(len(wanted), -1), len(reads)), reads

    def piece(self, values: Array) -> tuple[Affine, Affine]:
        winners = np.take_along_axis(self.windows, values[self.windows].argmax(axis=1), axis=1)
        leads = selection(np.broadcast_to(winners, self.windows.shape), self.size)
        leads = leads - selection(self.windows, self.size)
        return Affine.of(selection(winners, self.size)), Affine.of(leads)
