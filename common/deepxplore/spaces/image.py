"""8-bit images, saved as PNG."""

import io
from functools import reduce
from pathlib import Path

import numpy as np

from ..core.arrays import Array, flat
from ..core.resizing import as_image
from ..core.text import plural
from .form import Form


class ImageForm(Form):
    suffix = ".png"
    is_picture = True

    def encode(self, values: Array) -> bytes:
        return png(values)

    def decode(self, path: Path) -> Array:
        from PIL import Image

        with Image.open(path) as image:
            if image.size != (size := self.space.shape[1::-1]):
                raise ValueError(f"its size is {image.size}, not {size}")
            return np.asarray(image)

    def check(self) -> None:
        space = self.space
        if len(space.shape) != 3 or np.ndim(space.low + space.high + space.grid + space.scale):
            raise ValueError("images need three sides, and one range")

    def washed_out(self, seeds: Array, inputs: Array, rule: int) -> Array:
        """Pictures that keep under a quarter of their seed's contrast, or of which most pixels are
        newly clipped. Under rule 1, only the range from darkest to brightest counts.
        """
        space = self.space
        if not len(seeds):
            return np.zeros(0, bool)
        spoilt = np.ptp(flat(inputs), axis=1) < np.ptp(flat(seeds), axis=1) / 4
        if rule == 1:
            return spoilt
        shape = (len(seeds), *space.shape[:2], -1)
        before, after = seeds.reshape(shape), inputs.reshape(shape)
        clipped = ((after <= space.low) | (after >= space.high)) & (after != before)
        spoilt |= flat(reduce(np.logical_or, np.moveaxis(clipped, 3, 0))).mean(axis=1) > 0.5
        contrasts = _contrasts(before)
        # Neither measure can fall by more than twice the largest change.
        rows = np.flatnonzero(~(np.abs(flat(after - before)).max(axis=1) < contrasts[1] / 3))
        if len(rows):
            spoilt[rows] |= (_contrasts(after[rows]) < contrasts[:, rows] / 4).any(axis=0)
        return spoilt

    def amount(self, size: float) -> str:
        return plural(round(size), "level")


def png(pixels: Array) -> bytes:
    as_image(pixels).save(buffer := io.BytesIO(), "PNG", compress_level=3)
    return buffer.getvalue()


def _contrasts(pictures: Array) -> Array:
    """The standard deviation and the mean deviation within channels. Few pixels sway the second."""
    channels = np.moveaxis(pictures, 3, 1).reshape(len(pictures), pictures.shape[3], -1)
    deviations = flat(np.abs(channels - channels.mean(axis=2, keepdims=True)))
    squares = np.einsum("bi,bi->b", deviations, deviations) / deviations.shape[1]
    return np.stack([np.sqrt(squares), deviations.mean(axis=1)])
