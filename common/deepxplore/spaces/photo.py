"""Photographs at their own sizes. In a batch, each is a row: a header, its pixels, and zeros."""

import io
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.boxes import HEADER, UNMOVED, header, read_header
from ..core.resizing import as_image
from ..core.text import plural
from .base import Space
from .form import Change, Form, norms


def photo_space(most_pixels: int) -> Space:
    return Space("photo", (HEADER + 3 * most_pixels,), 0.0, 255.0, grid=1.0)


def as_row(pixels: Array, width: int, geometry: Array = UNMOVED) -> Array:
    row = np.zeros(width, np.float32)
    row[:HEADER] = header(pixels.shape, geometry)
    pixels_of(row)[:] = pixels
    return row


def pixels_of(row: Array) -> Array:
    """A view, [height, width, 3]."""
    height, width = read_header(row)[0]
    return row[HEADER : HEADER + 3 * height * width].reshape(height, width, 3)


class PhotoForm(Form):
    suffix, constraint, shows_pictures = ".png", "camera", True

    def encode(self, values: Array) -> bytes:
        """The file also says how its seed was moved, so that boxes can follow."""
        from PIL.PngImagePlugin import PngInfo

        (info := PngInfo()).add_text("geometry", json.dumps(read_header(values)[1].tolist()))
        as_image(pixels_of(values)).save(buffer := io.BytesIO(), "PNG", pnginfo=info)
        return buffer.getvalue()

    def decode(self, path: Path) -> Array:
        from PIL import Image

        with Image.open(path) as image:
            geometry = np.array(json.loads(image.info["geometry"]))
            return as_row(np.asarray(image), self.space.size, geometry)

    def washed_out(self, seeds: Array, inputs: Array, rule: int) -> Array:
        shown = map(self.shown, seeds, inputs)
        return np.array([x.washed_out(a[None], b[None], rule)[0] for x, a, b in shown], bool)

    def reproduced(self, seeds: Array, inputs: Array, again: Array) -> Array:
        same_place = np.isclose(inputs[:, :HEADER], again[:, :HEADER], atol=1e-3).all(axis=1)
        return same_place & super().reproduced(seeds, inputs, again)

    def distances(self, seed: Array, finding: Array) -> dict[str, float]:
        return norms(seed[HEADER:], finding[HEADER:])

    def amount(self, size: float) -> str:
        return plural(round(size), "level")

    def distance_text(self, distance: Mapping[str, float]) -> str:
        changed = plural(round(distance["l0"]), "value")
        return f"{changed} changed, by at most {self.amount(distance['linf'])}"

    def changes(self, seed: Array, finding: Array, part: str = "") -> list[Change]:
        return []

    def shown(self, seed: Array, finding: Array) -> tuple[Space, Array, Array]:
        return Space.image(*pixels_of(seed).shape), pixels_of(seed), pixels_of(finding)
