"""Resizing with a central crop: of image files to seeds, and of seeds to what a model takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from .arrays import Array
from .errors import InputError

INTERPOLATIONS = ("nearest", "box", "bilinear", "hamming", "bicubic", "lanczos")
RESIZE_METHODS = (*INTERPOLATIONS, "tensorflow")
"""Pillow's filters, and the default of `tf.image.resize`: bilinear without antialiasing."""


def as_image(pixels: Array) -> Any:
    """The Pillow image that a saved PNG of these pixels would give."""
    from PIL import Image

    if pixels.dtype != np.uint8:
        pixels = np.clip(np.rint(pixels), 0, 255).astype(np.uint8)
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def stretched(image: Any, size: Sequence[int], method: str, box: Any = None) -> Array:
    """A Pillow image, or the `box` in it, as an array of this height and width."""
    from PIL import Image

    if method != "tensorflow":
        return np.atleast_3d(image.resize(size[::-1], Image.Resampling[method.upper()], box))
    from scipy.ndimage import zoom

    pixels = np.atleast_3d(image.crop(box))
    factors = (size[0] / pixels.shape[0], size[1] / pixels.shape[1], 1)
    return zoom(pixels, factors, order=1, mode="nearest", grid_mode=True)


def scaled(size: Sequence[int], frame: Sequence[int], *, inside: bool = False) -> tuple[int, ...]:
    """The size, in its own aspect ratio, at which an image covers the frame or fits `inside` it.

    torchvision and Transformers round down to cover a square, and timm rounds to nearest otherwise.
    """
    if frame[0] == frame[1] and not inside:
        return tuple(int(frame[0] * side / min(size)) for side in size)
    ratio = (max if inside else min)(size[0] / frame[0], size[1] / frame[1])
    return tuple(max(1, round(side / ratio)) for side in size)


def _margin(whole: int, kept: int, *, rounds_down: bool = False) -> int:
    """Where a central crop starts. It is negative if the image is padded."""
    return int((whole - kept) / 2) if rounds_down or whole < kept else round((whole - kept) / 2)


def _window(values: Array, starts: Sequence[int], size: Sequence[int], fill: Any = 0) -> Array:
    """A part of the first two axes, with `fill` where it reaches past their ends."""
    window = np.full((*size, *values.shape[2:]), fill, values.dtype)
    top, left = starts
    part = values[max(top, 0) : top + size[0], max(left, 0) : left + size[1]]
    window[max(-top, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
    return window


@cache
def _weights(before: int, between: int, interpolation: str) -> Array:
    """[between, before]: the filter's weights along one axis, read off by resizing an identity."""
    from PIL import Image

    identity = Image.fromarray(np.eye(before, dtype=np.float32))
    return stretched(identity, (between, before), interpolation)[..., 0]


@dataclass(frozen=True)
class Resize:
    """Seeds of the size `before` are resized to `between`, and cropped or padded to `after`."""

    before: tuple[int, ...]
    between: tuple[int, ...]
    after: tuple[int, ...]
    interpolation: str
    rounds_down: bool = False

    @property
    def _starts(self) -> list[int]:
        sides = zip(self.between, self.after, strict=True)
        return [_margin(whole, kept, rounds_down=self.rounds_down) for whole, kept in sides]

    @property
    def _matrices(self) -> list[Array]:
        axes = zip(self.before, self.between, self._starts, self.after, strict=True)
        return [
            _window(_weights(old, new, self.interpolation), (start, 0), (kept, old))
            for old, new, start, kept in axes
        ]

    def __call__(self, batch: Array, *, eight_bit: bool) -> Array:
        """8-bit images go through Pillow itself, which rounds and clips after each axis."""
        if not eight_bit:
            return _along_both_axes(batch, *self._matrices)
        resized = [
            stretched(as_image(pixels), self.between, self.interpolation) for pixels in batch
        ]
        return np.array(
            [_window(image, self._starts, self.after) for image in resized], batch.dtype
        )

    def pull_back(self, gradient: Array) -> Array:
        """Through the linear part, which leaves out rounding and clipping."""
        return _along_both_axes(gradient, *(matrix.T for matrix in self._matrices))


def _along_both_axes(batch: Array, rows: Array, columns: Array) -> Array:
    return np.moveaxis(rows @ np.moveaxis(batch, 3, 1) @ columns.T, 1, 3)


@dataclass(frozen=True)
class Resizing:
    """Image files of any size are stretched to that of the seeds, unless a crop is given.

    Attributes:
        crop: Use only the central square, whose side is this share of the shorter one.
        centre: Keep the aspect ratio, for a model that cuts this height and width out of a seed.
        rounds_down: Whether that model's crop starts at the lower pixel when its margin is odd.
        border: With a `centre`: keep the whole image, and fill the rest with this colour.
    """

    method: str = "bilinear"
    crop: float | None = None
    centre: tuple[int, int] | None = None
    rounds_down: bool = False
    border: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        if self.method not in RESIZE_METHODS:
            raise InputError(
                f"Unknown resize method {self.method!r}. Choose from {', '.join(RESIZE_METHODS)}."
            )

    def __call__(self, image: Any, height: int, width: int, most_pixels: int) -> Array:
        box = None
        if self.crop:
            side = self.crop * min(image.size)
            left, top = (image.width - side) / 2, (image.height - side) / 2
            box = (left, top, left + side, top + side)
        if not self.centre:
            return stretched(image, (height, width), self.method, box)
        rows, columns = scaled(image.size[::-1], (height, width), inside=bool(self.border))
        if rows * columns > most_pixels:
            raise ValueError("it is too long and narrow")
        # The model's crop of the seed is then its crop of the file, in spite of rounding twice.
        margin = partial(_margin, rounds_down=self.rounds_down)
        top = margin(rows, self.centre[0]) - margin(height, self.centre[0])
        left = margin(columns, self.centre[1]) - margin(width, self.centre[1])
        whole = stretched(image, (rows, columns), self.method, box)
        return _window(whole, (top, left), (height, width), self.border or 0)
