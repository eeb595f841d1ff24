"""Pairs a source's inner tensors with its copy's, by shape and values.

Converters rename, fuse and transpose, so names are only a last resort.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array

# Unrelated tensors of one size lie about this far apart, or further.
_UNRELATED = 0.7
_SAMPLED_VALUES = 4096
_MOVES = (None, (1, -1), (-1, 1))


class Match(NamedTuple):
    """`move` takes the copy's channel axis to where the source has it."""

    source: str
    copy: str
    move: tuple[int, int] | None
    shape: tuple[int, ...]

    def in_source_layout(self, values: Array) -> Array:
        return _moved(values, self.move).reshape(len(values), *self.shape)

    def in_copy_layout(self, values: Array, shape: tuple[int, ...]) -> Array:
        if not self.move:
            return values.reshape(shape)
        arranged = _moved(np.empty(shape, bool), self.move).shape
        return np.moveaxis(values.reshape(arranged), *self.move[::-1]).reshape(shape)


def _moved(values: Array, move: tuple[int, int] | None) -> Array:
    values = values.reshape(len(values), *([side for side in values.shape[1:] if side > 1] or [1]))
    return np.moveaxis(values, *move) if move else values


@cache
def _places(size: int) -> Array:
    places = np.random.default_rng(0).integers(size, size=_SAMPLED_VALUES)
    return np.arange(size) if size <= _SAMPLED_VALUES else np.sort(places)


def _sample(values: Array) -> Array:
    places: Any = np.unravel_index(_places(values[0].size), values.shape[1:])
    chosen = values[(slice(None), *places)]
    return np.nan_to_num(chosen.ravel().astype(np.float64), posinf=0, neginf=0)


def _distances(
    source: Mapping[str, Array], copy: Mapping[str, Array], size: int
) -> tuple[list[str], list[str], Array]:
    """The tensors of this size, and their relative distances [source, copy, move]."""
    ours, theirs = (
        [n for n in tensors if tensors[n][0].size == size] for tensors in (source, copy)
    )
    first = np.array([_sample(_moved(source[name], None)) for name in ours])
    second = np.array([_sample(_moved(copy[name], move)) for name in theirs for move in _MOVES])
    powers = np.square(first).sum(axis=1)[:, None], np.square(second).sum(axis=1)
    squares = np.maximum(powers[0] + powers[1] - 2 * first @ second.T, 0)
    # Rounded, so that of equal tensors the first is the nearest, whatever the order of summing.
    distances = np.sqrt(squares / np.maximum(np.maximum(*powers), 1e-60)).round(7)
    distances[powers[0][:, 0] == 0] = np.inf
    return ours, theirs, distances.reshape(len(ours), len(theirs), len(_MOVES))


def _sizes(source: Mapping[str, Array], copy: Mapping[str, Array]) -> set[int]:
    return {tensor[0].size for tensor in source.values()} & {
        tensor[0].size for tensor in copy.values()
    } - {0}


def mutual_matches(source: Mapping[str, Array], copy: Mapping[str, Array]) -> list[Match]:
    """The pairs in which each tensor is the other's nearest."""
    matches = []
    for size in _sizes(source, copy):
        ours, theirs, distances = _distances(source, copy, size)
        nearest = distances.min(axis=2)
        for row, column in enumerate(nearest.argmin(axis=1)):
            if nearest[:, column].argmin() == row and nearest[row, column] < _UNRELATED:
                move, name = _MOVES[distances[row, column].argmin()], ours[row]
                matches.append(Match(name, theirs[column], move, source[name].shape[1:]))
    return matches


def named_matches(
    source: Mapping[str, Array], copy: Mapping[str, Array], matches: Sequence[Match]
) -> list[Match]:
    """The tensors not yet in `matches` that kept their name and shape, however far apart."""
    taken = {name for match in matches for name in (match.source, match.copy)}
    return [
        Match(name, name, None, tensor.shape[1:])
        for name, tensor in source.items()
        if name in copy and name not in taken and tensor.size and tensor.shape == copy[name].shape
    ]


def output_matches(
    source: Mapping[str, Array], copy: Mapping[str, Array], outputs: Sequence[Sequence[str]]
) -> list[Match]:
    """Each output of the source with the copy's nearest of its size, however far that is."""
    source, copy = (
        {n: tensors[n] for n in names if n in tensors}
        for tensors, names in zip((source, copy), outputs, strict=True)
    )
    matches = []
    for size in _sizes(source, copy):
        ours, theirs, distances = _distances(source, copy, size)
        for name, nearness in zip(ours, distances, strict=True):
            column, move = np.unravel_index(nearness.argmin(), nearness.shape)
            matches.append(Match(name, theirs[column], _MOVES[move], source[name].shape[1:]))
    return matches
