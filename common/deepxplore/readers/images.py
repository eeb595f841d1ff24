"""Image files as seeds: upright, opaque, 8-bit and of the models' size."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, brief
from ..core.resizing import Resizing
from ..spaces import Space
from . import limits
from .files import Entry
from .seeds import Seeds, UnreadableSeedError, digest

if TYPE_CHECKING:
    from PIL.Image import Image

_SUFFIXES = (
    ".png .jpg .jpeg .jpe .jfif .bmp .gif .tif .tiff .webp .ppm .pgm .pbm .avif .heic .heif .hif"
)
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_MAX_FILE_BYTES = 2**30


class ImageFiles(NamedTuple):
    root: Path
    files: Sequence[Entry]


def image_files(files: Sequence[Entry]) -> list[Entry]:
    return [file for file in files if PurePosixPath(file.name).suffix in _SUFFIXES.split()]


@contextmanager
def _opened(file: Entry) -> Iterator["Image"]:
    from .decoding import decode

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield decode(file.read(_MAX_FILE_BYTES))
    except InputError as error:
        raise UnreadableSeedError(f"{file} cannot be read. {error}") from error
    except Exception as error:
        raise UnreadableSeedError(
            f"{file} cannot be read ({brief(error)}). Save it again as an 8-bit PNG or JPEG of "
            "ordinary size."
        ) from error


def read_image(
    file: Entry, shape: tuple[int, ...] = (0, 0, 3), resizing: Resizing | None = None
) -> Array:
    """Without `resizing`, at its own size."""
    from PIL import Image

    height, width, channels = shape
    with _opened(file) as image:
        if image.has_transparency_data and channels != 4:
            # As a viewer shows it. The colour under a transparent pixel is arbitrary.
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        image = image.convert(_MODES[channels])
        if resizing is None:
            return np.asarray(image)
        return resizing(image, height, width, limits.MAX_IMAGE_PIXELS)


def pixel_count(file: Entry) -> int:
    """0 if it cannot be read."""
    from .decoding import stated_size

    with suppress(Exception):
        size = stated_size(file.read(_MAX_FILE_BYTES)) or read_image(file).shape
        return size[0] * size[1]
    return 0


def usual_shape(files: Sequence[Entry]) -> tuple[int, ...]:
    from PIL import Image

    shapes: Counter[tuple[int, ...]] = Counter()
    for file in files[:20]:
        with suppress(UnreadableSeedError), _opened(file) as image:
            grey = Image.getmodebase(image.mode) == "L"
            shapes[image.height, image.width, 1 if grey else 3] += 1
    return max(shapes, key=shapes.__getitem__, default=(1, 1, 3))


def other_size(files: Sequence[Entry], fixed: Sequence[int | None], size: tuple[int, int]) -> str:
    """In words, a readable image that differs from `size` in a side that is not `fixed`."""
    from .decoding import stated_size

    for file in files:
        with suppress(Exception):  # The run names those that cannot be read.
            if stated_size(file.read(_MAX_FILE_BYTES)) != size:
                with _opened(file) as image:
                    if (fixed[0] or image.height, fixed[1] or image.width) != size:
                        return f"{file.relative} has {image.height}x{image.width} pixels"
    return ""


def image_seeds(
    files: Sequence[Entry],
    source: str,
    shape: Sequence[int | None] = (None, None, None),
    crop: float | None = None,
    *,
    resize: str | Resizing = "bilinear",
) -> Seeds:
    """Seeds that are decoded when needed. Sides left open follow the first images.

    Args:
        crop: Use each image's central square, whose side is this share of the shorter one.
        resize: The name of a Pillow filter, or "tensorflow" for what `tf.image.resize` does.
    """
    resizing = Resizing(resize, crop) if isinstance(resize, str) else resize
    if not files:
        raise InputError(f"{source} holds no images. Give a folder or zip of PNG or JPEG files.")
    usual = usual_shape(files) if None in shape else (0, 0, 0)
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
        lambda position: read_image(files[position], space.shape, resizing),
        source,
        identify=identify,
        resized=True,
        resize_method=resizing.method,
    )
