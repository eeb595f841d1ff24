"""Small helpers for batches, whose first axis runs over inputs."""

import math
from collections.abc import Mapping
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Generator = np.random.Generator


def flat(batch: Array) -> Array:
    return batch.reshape(len(batch), math.prod(batch.shape[1:]))


def per_row(values: Array, batch: Array) -> Array:
    """One value per input, shaped to broadcast against the batch."""
    return values.reshape(len(batch), *[1] * (batch.ndim - 1))


def pad_rows(batch: Array, rows: int) -> Array:
    """The batch, filled up to `rows` with copies of its last input."""
    return batch[np.minimum(np.arange(rows), len(batch) - 1)] if rows > len(batch) else batch


def power_of_two(count: int) -> int:
    """The smallest power of two that is at least `count`."""
    return 1 << (count - 1).bit_length()


def spans(sizes: Mapping[str, int]) -> dict[str, slice]:
    """Where each layer's neurons lie, when they are numbered through all layers."""
    ends = zip(sizes, accumulate(sizes.values()), strict=True)
    return {name: slice(end - sizes[name], end) for name, end in ends}


def any_in_row(mask: Array) -> Array:
    return np.asarray(flat(mask).any(axis=1))


def largest(values: Array) -> Array:
    """The maximum along the last axis. NumPy's is slow if that axis is short."""
    if 0 < values.shape[-1] <= 4:
        return reduce(np.maximum, np.moveaxis(values, -1, 0))
    return values.max(axis=-1)


def differs(first: Array, second: Array) -> Array:
    """Like !=, except that a missing value equals a missing value."""
    return (first != second) & ((first == first) | (second == second))


def dot(first: Array, second: Array) -> Array:
    return np.einsum("bi,bi->b", flat(first), flat(second))


def unit_rms(batch: Array) -> Array:
    """Scale each row to a root mean square of 1; a zero row stays zero."""
    # A confident model's gradient can be 1e-30, whose square is zero in float32.
    largest = np.abs(flat(batch)).max(axis=1)
    scaled = batch / per_row(np.where(largest > 0, largest, 1), batch)
    rms = np.sqrt(dot(scaled, scaled) / flat(batch).shape[1])
    return scaled / per_row(np.where(rms > 0, rms, 1), batch)


def softmax(scores: Array) -> Array:
    shifted = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return shifted / shifted.sum(axis=-1, keepdims=True)


def sigmoid(scores: Array) -> Array:
    return 0.5 * (1 + np.tanh(scores / 2))


def linked(scores: Array, link: str) -> Array:
    links = {"softmax": softmax, "sigmoid": sigmoid}
    return links[link](scores) if link in links else scores
