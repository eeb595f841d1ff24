"""Resizing with a central crop: Pillow's own result, and the gradient of its linear part."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..core.arrays import Array

INTERPOLATIONS = ("nearest", "box", "bilinear", "hamming", "bicubic", "lanczos")


def as_image(pixels: Array) -> Any:
    """The Pillow image that a saved PNG of these pixels would give."""
    from PIL import Image

    pixels = np.clip(np.rint(pixels), 0, 255).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _filter(interpolation: str) -> Any:
    from PIL import Image

    return Image.Resampling[interpolation.upper()]


@cache
def _weights(before: int, between: int, interpolation: str) -> Array:
    """[between, before]: the filter's weights along one axis, read off by resizing an identity."""
    from PIL import Image

    identity = Image.fromarray(np.eye(before, dtype=np.float32))
    return np.asarray(identity.resize((before, between), _filter(interpolation)))


@dataclass(frozen=True)
class Resize:
    """Images of the size `before` are resized to `between`, and cropped to `after`."""

    before: tuple[int, ...]
    between: tuple[int, ...]
    after: tuple[int, ...]
    interpolation: str
    rounds_down: bool = False

    @classmethod
    def of(
        cls,
        before: tuple[int, ...],
        resize: Any,
        after: tuple[int, ...],
        name: str,
        rounds_down: bool = False,
    ) -> "Resize":
        if isinstance(resize, int):
            resize = [int(resize * side / min(before)) for side in before]
        return cls(tuple(before), tuple(resize), tuple(after), name, rounds_down)

    @property
    def _crop(self) -> list[slice]:
        whole = int if self.rounds_down else round
        starts = (whole((a - b) / 2) for a, b in zip(self.between, self.after, strict=True))
        return [slice(at, at + side) for at, side in zip(starts, self.after, strict=True)]

    @property
    def _matrices(self) -> list[Array]:
        axes = zip(self.before, self.between, self._crop, strict=True)
        return [_weights(old, new, self.interpolation)[crop] for old, new, crop in axes]

    def __call__(self, batch: Array, *, eight_bit: bool) -> Array:
        """8-bit images go through Pillow itself, which rounds and clips after each axis."""
        if not eight_bit:
            return _along_both_axes(batch, *self._matrices)
        size, method = self.between[::-1], _filter(self.interpolation)
        resized = np.stack([np.atleast_3d(as_image(own).resize(size, method)) for own in batch])
        return resized[:, *self._crop].astype(batch.dtype)

    def pull_back(self, gradient: Array) -> Array:
        return _along_both_axes(gradient, *(matrix.T for matrix in self._matrices))


def _along_both_axes(batch: Array, rows: Array, columns: Array) -> Array:
    return np.moveaxis(rows @ np.moveaxis(batch, 3, 1) @ columns.T, 1, 3)
