"""The range and grid that an array's values suggest, and whether they look like a picture."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, reading
from ..spaces import Space

Content = Literal["picture", "levels", "numbers"]
"""Levels are 8-bit values that are not laid out as a picture, such as a flattened one."""
_MOST_STANDARDISED = 4


class Summary(NamedTuple):
    """Over all inputs, for each place in one. `eight_bit`: all are multiples of 1/255."""

    low: Array
    high: Array
    deviation: Array
    whole: Array
    eight_bit: bool


@dataclass(frozen=True)
class Values:
    """Anything that has a shape and can be indexed. It is read once, and never written to."""

    array: Any
    source: str
    allow_missing: bool = False

    def __post_init__(self) -> None:
        if self.array.dtype.kind not in "biuf":
            raise InputError(
                f"{self.source} holds {self.array.dtype} values, not numbers. Save it again as an "
                "array of numbers."
            )
        if len(self.array.shape) < 2 or 0 in self.array.shape:
            raise InputError(
                f"{self.source} has shape {tuple(self.array.shape)}, which is no set of inputs. "
                "Its first axis must run over the inputs; a single feature needs the shape "
                "(inputs, 1)."
            )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.array.shape[1:])

    def _chunks(self) -> Iterator[tuple[int, Array]]:
        step = max(1, 2**21 // math.prod(self.shape))
        for start in range(0, self.array.shape[0], step):
            with reading(self.source, "an array", "Save it again."):
                chunk = np.asarray(self.array[start : start + step], np.float64)
            yield start, chunk

    @cached_property
    def summary(self) -> Summary:
        low, high = np.full(self.shape, np.inf), np.full(self.shape, -np.inf)
        whole, eight_bit = np.ones(self.shape, bool), True
        origin = np.nan_to_num(next(self._chunks())[1][0])
        total, squares, count = np.zeros((3, *self.shape))
        for start, chunk in self._chunks():
            missing = np.isnan(chunk) & (self.allow_missing and len(self.shape) == 1)
            if not (usable := missing | (np.abs(chunk) <= np.finfo(np.float32).max)).all():
                raise InputError(
                    f"{self.source}: input {start + int(np.argwhere(~usable)[0, 0])} holds NaN or "
                    "infinity, or a number beyond float32. Fill in or drop it."
                )
            low, high = np.fmin(low, np.fmin.reduce(chunk)), np.fmax(high, np.fmax.reduce(chunk))
            whole &= (missing | (chunk == np.rint(chunk))).all(axis=0)
            eight_bit = eight_bit and bool(np.abs(chunk * 255 - np.rint(chunk * 255)).max() < 1e-3)
            centred = np.where(missing, 0, chunk - origin)
            total, squares = total + centred.sum(axis=0), squares + np.square(centred).sum(axis=0)
            count += len(chunk) - missing.sum(axis=0)
        low, high, count = np.where(count, low, 0), np.where(count, high, 0), np.maximum(count, 1)
        deviation = np.sqrt(np.maximum(squares / count - np.square(total / count), 0))
        return Summary(low, high, deviation, whole, eight_bit)

    @property
    def are_bytes(self) -> bool:
        """Flags are often kept as uint8 too."""
        return self.array.dtype == np.uint8 and any(part.max() > 1 for _, part in self._chunks())

    @property
    def fit_a_picture(self) -> bool:
        return len(self.shape) == 2 or (len(self.shape) == 3 and self.shape[2] in (1, 3, 4))

    def _within(self, low: float, high: float) -> bool:
        return bool(low <= self.summary.low.min() and self.summary.high.max() <= high)

    def content(self) -> Content:
        if self.array.dtype == np.uint8:
            return "picture" if self.fit_a_picture else "levels" if self.are_bytes else "numbers"
        if self.summary.whole.all():
            # Small whole numbers are more often counts, and a few columns more often sensors.
            wide = len(self.shape) == 3 or min(self.shape) >= 8
            bright = self._within(0, 255) and not self._within(0, 31)
            return "picture" if self.fit_a_picture and wide and bright else "numbers"
        if self.summary.eight_bit and self._within(0, 1):
            return "picture" if self.fit_a_picture and self.shape[2:] != (4,) else "levels"
        return "picture" if self.shape[2:] in ((1,), (3,)) and self._were_pixels() else "numbers"

    def _were_pixels(self) -> bool:
        """Standardising keeps a picture's levels apart, and resizing keeps its colours alike."""
        channels = next(self._chunks())[1].reshape(-1, self.shape[2]).T
        standardised = self._within(-_MOST_STANDARDISED, _MOST_STANDARDISED)
        if standardised and all(map(_has_levels, channels)):
            return True
        spans = np.ptp(channels, axis=1)
        if len(channels) == 1 or 2 * spans.min() <= np.ptp(channels):
            return False
        likeness = np.corrcoef(channels)
        coloured = 0.3 < likeness.min() < 1 - 1e-9
        return bool(coloured and (standardised or self._within(-128, 255)))

    def space(self, content: Content) -> Space:
        shape, is_picture = self.shape, content == "picture"
        if self.array.dtype == np.uint8 and content == "levels":
            return Space("array", shape, 0.0, 255.0, grid=1.0)
        if is_picture and (self.array.dtype == np.uint8 or self._are_whole_pixels()):
            return Space.image(shape[0], shape[1], (*shape, 1)[2])
        low, high, deviation, whole, eight_bit = self.summary
        if content != "numbers" and self._within(0, 1):
            return Space("array", shape, 0.0, 1.0, eight_bit / 255, 1 / 255, picture=is_picture)
        if len(shape) == 1:
            scale = np.where(deviation > 0, deviation, 1.0)
            return Space("array", shape, low, high, whole * 1.0, scale)
        if not is_picture:
            low, high = _channel_ranges(low, high)
        elif shape[2:] == (3,):  # Colours may be standardised one by one.
            low, high = _ranges_along(2, low, high)
        else:
            low, high = low.min(), high.max()
        step = float(np.max(high - low)) / 255 or 1
        return Space("array", shape, low, high, float(whole.all()), step, picture=is_picture)

    def _are_whole_pixels(self) -> bool:
        return bool(self.summary.whole.all()) and self._within(0, 255) and not self._within(0, 1)


def _has_levels(values: Array) -> bool:
    """Whether they lie on at most 256 evenly spaced levels."""
    if not 1 < len(distinct := np.unique(values)) <= 256:
        return len(distinct) == 1
    levels = np.outer(np.arange(1, 256), (distinct - distinct[0]) / np.ptp(distinct))
    return bool((np.abs(levels - np.rint(levels)).max(axis=1) < 0.02).any())


def _ranges_along(axis: int, low: Array, high: Array) -> tuple[Array, Array]:
    others = tuple(other for other in range(low.ndim) if other != axis)
    return low.min(axis=others, keepdims=True), high.max(axis=others, keepdims=True)


def _channel_ranges(low: Array, high: Array) -> tuple[Array, Array]:
    """Channels lie along the shortest axis, unless the ranges along another are far narrower."""
    axes = sorted(range(low.ndim), key=lambda axis: (low.shape[axis] == 1, low.shape[axis], -axis))
    ranges = [_ranges_along(axis, low, high) for axis in axes]
    spans = [float(np.mean(top - bottom)) for bottom, top in ranges]
    return ranges[int(np.argmin(spans)) if 2 * min(spans) < spans[0] else 0]
