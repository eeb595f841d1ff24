"""What the constraints on rectangles of a picture share."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, Generator, flat
from ..core.errors import InputError
from ..spaces import Space
from .base import Constraint

Size = tuple[int, int]


def as_pair(name: str, value: Any, least: int) -> Size:
    pair = (value, value) if isinstance(value, int) else tuple(value)
    if len(pair) != 2 or not all(isinstance(n, int | np.integer) and n >= least for n in pair):
        raise InputError(f"{name} must be two whole numbers of at least {least}, not {value!r}.")
    return int(pair[0]), int(pair[1])


def check_picture(name: str, space: Space, *, any_layout: bool = False) -> None:
    if len(space.shape) != 2 and not (len(space.shape) == 3 and (any_layout or space.is_picture)):
        raise InputError(
            f"The {name} constraint needs images as height, width and channels, but the seeds have "
            f"shape {space.shape}. Use the linf or features constraint."
        )


def per_pixel(batch: Array) -> Array:
    """Sum over the channels: [inputs, height, width]."""
    if batch.ndim == 3:
        return batch
    return batch[..., 0] if batch.shape[3] == 1 else batch.sum(axis=3)


@dataclass(eq=False)
class Windowed(Constraint):
    """A constraint on windows of one `size`. A window's place is its top row and left column."""

    size: Size | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size is not None:
            self.size = as_pair("size", self.size, 1)

    @abstractmethod
    def _default_side(self, side: int) -> int: ...

    def bind(self, space: Space) -> Self:
        check_picture(self.name, space)
        bound = super().bind(space)
        height, width = (max(1, self._default_side(side)) for side in space.shape[:2])
        bound.size = self.size or (height, width)
        bound._check_fit()
        return bound

    def _check_fit(self, top: int = 0, left: int = 0) -> None:
        (height, width), (rows, columns) = self._size, self.space.shape[:2]
        if top + height > rows or left + width > columns:
            place = f" at {top},{left}" if top or left else ""
            raise InputError(
                f"A {height}x{width} rectangle{place} does not fit the {rows}x{columns} images. "
                f"Make it smaller{' or move it' if place else ''}."
            )

    @property
    def _size(self) -> Size:
        assert self.size is not None
        return self.size

    def _sums(self, batch: Array) -> Array:
        """The sum inside the window at every place: [inputs, rows, columns]."""
        table = np.pad(per_pixel(batch).astype(np.float64), ((0, 0), (1, 0), (1, 0)))
        table = table.cumsum(axis=1).cumsum(axis=2)
        height, width = self._size
        return (
            table[:, height:, width:]
            - table[:, :-height, width:]
            - table[:, height:, :-width]
            + table[:, :-height, :-width]
        )

    def _best_place(self, scores: Array) -> tuple[Array, Array]:
        return np.divmod(flat(scores).argmax(axis=1), scores.shape[2])

    def _random_place(self, count: int, rng: Generator) -> tuple[Array, Array]:
        top = rng.integers(self.space.shape[0] - self._size[0] + 1, size=count)
        return top, rng.integers(self.space.shape[1] - self._size[1] + 1, size=count)

    def _mask(self, top: Array, left: Array, size: Any = None) -> Array:
        """True inside one rectangle per input, shaped to broadcast against a batch."""
        height, width = size or self._size
        rows = np.arange(self.space.shape[0]) - top[:, None]
        columns = np.arange(self.space.shape[1]) - left[:, None]
        in_rows = (rows >= 0) & (rows < np.reshape(height, (-1, 1)))
        in_columns = (columns >= 0) & (columns < np.reshape(width, (-1, 1)))
        return self._over_channels(in_rows[:, :, None] & in_columns[:, None, :])

    def _over_channels(self, mask: Array) -> Array:
        return mask if len(self.space.shape) == 2 else mask[..., None]
