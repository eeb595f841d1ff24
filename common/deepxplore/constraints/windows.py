"""Rectangles on batches of pictures."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..spaces import Space
from .base import Constraint

Size = tuple[int, int]


@dataclass(eq=False)
class Windowed(Constraint):
    """A constraint on rectangles of one `size`, which `bind` fills in if it is left open."""

    size: Size | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size is not None:
            self.size = as_pair("size", self.size, 1)

    @property
    def _size(self) -> Size:
        assert self.size is not None
        return self.size


def as_pair(name: str, value: Any, least: int) -> Size:
    pair = (value, value) if isinstance(value, int) else tuple(value)
    if len(pair) != 2 or not all(isinstance(n, int | np.integer) and n >= least for n in pair):
        raise InputError(f"{name} must be two whole numbers of at least {least}, not {value!r}.")
    return int(pair[0]), int(pair[1])


def check_fit(name: str, space: Space, size: Size | None, corner: Size = (0, 0)) -> None:
    channels_last = len(space.shape) == 2 or space.is_picture
    if len(space.shape) not in (2, 3) or (size and not channels_last):
        raise InputError(
            f"The {name} constraint needs images as height, width and channels, but the seeds have "
            f"shape {space.shape}. Use the linf or features constraint."
        )
    height, width = space.shape[:2]
    if size and (corner[0] + size[0] > height or corner[1] + size[1] > width):
        place = f" at {corner[0]},{corner[1]}" if any(corner) else ""
        raise InputError(
            f"A {size[0]}x{size[1]} rectangle{place} does not fit the {height}x{width} images. "
            f"Make it smaller{' or move it' if place else ''}."
        )


def share_of(space: Space, share: float) -> Size:
    return max(1, round(space.shape[0] * share)), max(1, round(space.shape[1] * share))


def per_pixel(batch: Array) -> Array:
    """Sum over the channels: [inputs, height, width]."""
    if batch.ndim == 3:
        return batch
    return batch[..., 0] if batch.shape[3] == 1 else batch.sum(axis=3)


def over_channels(mask: Array, batch: Array) -> Array:
    return mask if batch.ndim == 3 else mask[..., None]


def window_sums(pixels: Array, size: Size) -> Array:
    """The sum inside the window at every top-left corner: [inputs, rows, columns]."""
    table = np.pad(pixels.astype(np.float64), ((0, 0), (1, 0), (1, 0)))
    table = table.cumsum(axis=1).cumsum(axis=2)
    height, width = size
    return (
        table[:, height:, width:]
        - table[:, :-height, width:]
        - table[:, height:, :-width]
        + table[:, :-height, :-width]
    )


def best_corner(scores: Array) -> tuple[Array, Array]:
    count, rows, columns = scores.shape
    top, left = np.divmod(scores.reshape(count, rows * columns).argmax(axis=1), columns)
    return top, left


def window_mask(batch: Array, top: Array, left: Array, height: Any, width: Any) -> Array:
    """True inside one rectangle per input, shaped to broadcast against the batch."""
    rows = np.arange(batch.shape[1]) - top[:, None]
    columns = np.arange(batch.shape[2]) - left[:, None]
    in_rows = (rows >= 0) & (rows < np.reshape(height, (-1, 1)))
    in_columns = (columns >= 0) & (columns < np.reshape(width, (-1, 1)))
    return over_channels(in_rows[:, :, None] & in_columns[:, None, :], batch)


def random_corner(batch: Array, size: Size, rng: np.random.Generator) -> tuple[Array, Array]:
    return (
        rng.integers(batch.shape[1] - size[0] + 1, size=len(batch)),
        rng.integers(batch.shape[2] - size[1] + 1, size=len(batch)),
    )
