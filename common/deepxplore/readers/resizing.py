"""How an image file is brought to the size of the seeds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from . import limits

if TYPE_CHECKING:
    from PIL.Image import Image

RESIZE_METHODS = ("nearest", "box", "bilinear", "hamming", "bicubic", "lanczos", "tensorflow")
"""Pillow's filters, and the default of `tf.image.resize`: bilinear without antialiasing."""


@dataclass(frozen=True)
class Resizing:
    """Images are stretched, unless `crop` or `centre` is given.

    Attributes:
        crop: Use only the central square, whose side is this share of the shorter one.
        centre: Keep the aspect ratio, for a model that cuts this height and width out of a seed.
    """

    method: str = "bilinear"
    crop: float | None = None
    centre: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.method not in RESIZE_METHODS:
            raise InputError(
                f"Unknown resize method {self.method!r}. Choose from {', '.join(RESIZE_METHODS)}."
            )

    def describe(self, height: int, width: int) -> str:
        how = "scaled and cut to their central" if self.centre else "stretched to"
        return (
            f"Images are {how} {height}x{width} pixels with the {self.method} method "
            "(--resize chooses another)."
        )

    def __call__(self, image: "Image", height: int, width: int) -> Array:
        if not self.centre:
            return self._stretch(image, height, width)
        rows, columns = (int(height * side / min(image.size)) for side in image.size[::-1])
        if rows * columns > limits.MAX_IMAGE_PIXELS:
            raise ValueError("it is too long and narrow")
        top, left = map(_start, (rows, columns), (height, width), self.centre)
        return self._stretch(image, rows, columns)[top : top + height, left : left + width]

    def _stretch(self, image: "Image", height: int, width: int) -> Array:
        from PIL import Image

        box = None
        if self.crop:
            side = self.crop * min(image.size)
            left, top = (image.width - side) / 2, (image.height - side) / 2
            box = (left, top, left + side, top + side)
        if self.method != "tensorflow":
            method = Image.Resampling[self.method.upper()]
            return np.asarray(image.resize((width, height), method, box))
        from scipy.ndimage import zoom

        pixels = np.atleast_3d(np.asarray(image.crop(box)))
        factors = (height / pixels.shape[0], width / pixels.shape[1], 1)
        return zoom(pixels, factors, order=1, mode="nearest", grid_mode=True)


def _start(whole: int, seed: int, centre: int) -> int:
    """Where to cut a seed, so that its centre is the whole image's in spite of rounding twice."""
    return round((whole - centre) / 2) - round((seed - centre) / 2)
