"""Image files as seeds: upright, opaque, 8-bit and of the models' size."""

import io
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, brief
from ..core.seeds import Seeds, UnreadableSeedError, digest
from ..core.space import Space
from . import limits
from .files import Entry

if TYPE_CHECKING:
    from PIL.Image import Image

# Formats that Pillow decodes by itself. It would hand EPS to an outside program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_SUFFIXES = ".png .jpg .jpeg .jpe .jfif .bmp .gif .tif .tiff .webp .ppm .pgm .pbm .avif .heic"
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_MAX_FILE_BYTES = 2**30


def image_files(files: Sequence[Entry]) -> list[Entry]:
    return [file for file in files if PurePosixPath(file.name).suffix in _SUFFIXES.split()]


def _open(file: Entry) -> "Image":
    from PIL import Image, ImageOps, UnidentifiedImageError

    too_large = f"it has more than the limit of {limits.MAX_IMAGE_PIXELS:,} pixels"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            Image.init()
            formats = [name for name in _FORMATS if name in Image.OPEN]
            image = Image.open(io.BytesIO(file.read(_MAX_FILE_BYTES)), formats=formats)
            if image.width * image.height > limits.MAX_IMAGE_PIXELS:
                raise ValueError(too_large)
            image.load()
            return ImageOps.exif_transpose(image)
    except Exception as error:
        cause = brief(error)
        if isinstance(error, Image.DecompressionBombError):
            cause = too_large
        elif isinstance(error, UnidentifiedImageError):
            cause = "its content is no known image format"
        raise UnreadableSeedError(
            f"{file} cannot be read ({cause}). Save it again as a PNG or JPEG of ordinary size."
        ) from error


def _eight_bit(image: "Image", file: Entry) -> "Image":
    from PIL import Image

    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image, np.float64)
    top = 1 if image.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= top):
        raise UnreadableSeedError(
            f"{file} has values outside 0 to {top}. Save it with 8 or 16 bits."
        )
    return Image.fromarray(np.rint(values * (255 / top)).astype(np.uint8))


def read_image(file: Entry, shape: tuple[int, ...], crop: float | None = None) -> Array:
    """The image at `shape`, stretched; or with `crop`, its central square of that share."""
    from PIL import Image

    height, width, channels = shape
    image = _eight_bit(_open(file), file)
    if image.has_transparency_data and channels != 4:
        # As a viewer shows it. The colour under a transparent pixel is arbitrary.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image.convert(_MODES[channels])
    box = None
    if crop:
        side = crop * min(image.size)
        left, top = (image.width - side) / 2, (image.height - side) / 2
        box = (left, top, left + side, top + side)
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR, box)).reshape(shape)


def _usual_shape(files: Sequence[Entry]) -> tuple[int, ...]:
    from PIL import Image

    shapes: Counter[tuple[int, ...]] = Counter()
    for file in files[:20]:
        with suppress(UnreadableSeedError):
            image = _open(file)
            grey = Image.getmodebase(image.mode) == "L"
            shapes[image.height, image.width, 1 if grey else 3] += 1
    return max(shapes, key=shapes.__getitem__, default=(1, 1, 3))


def image_seeds(
    files: Sequence[Entry],
    source: str,
    shape: Sequence[int | None] = (None, None, None),
    crop: float | None = None,
) -> Seeds:
    """Seeds that are decoded when needed. Sides left open follow the first images."""
    if not files:
        raise InputError(f"{source} holds no images. Give a folder or zip of PNG or JPEG files.")
    usual = _usual_shape(files) if None in shape else (0, 0, 0)
    height, width, channels = (side or other for side, other in zip(shape, usual, strict=True))
    if channels not in _MODES:
        raise InputError(
            f"The models take {channels} channels, unlike the images in {source}. Use .npy."
        )
    space = Space.image(height, width, channels)

    def identify(position: int) -> str:
        with suppress(OSError, InputError):
            return digest(np.frombuffer(files[position].read(_MAX_FILE_BYTES), np.uint8))
        return ""

    return Seeds(
        space,
        [file.relative for file in files],
        lambda position: read_image(files[position], space.shape, crop),
        source,
        identify=identify,
        resized=True,
    )
