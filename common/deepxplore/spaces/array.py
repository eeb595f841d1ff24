"""Arrays of any shape, saved as `.npy`. Some are pictures in other units than 8-bit levels."""

import io
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from .form import Form
from .image import ImageForm


class ArrayForm(Form):
    suffix = ".npy"

    def encode(self, values: Array) -> bytes:
        np.save(buffer := io.BytesIO(), self.space.as_given(values), allow_pickle=False)
        return buffer.getvalue()

    def decode(self, path: Path) -> Array:
        return self.space.from_given(np.load(path, allow_pickle=False))

    @property
    def is_picture(self) -> bool:
        shape = self.space.shape
        if self.space.picture is not None:
            return self.space.picture
        if len(shape) == 3:
            return shape[2] in (1, 3)
        return len(shape) == 2 and bool(0 < self.space.grid < 1)

    def washed_out(self, seeds: Array, inputs: Array, rule: int) -> Array:
        if self.is_picture:
            return ImageForm(self.space).washed_out(seeds, inputs, rule)
        return super().washed_out(seeds, inputs, rule)
