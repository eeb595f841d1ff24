"""From the bytes of an image file to an upright Pillow image with 8 bits per channel."""

import io
import re
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from ..core.errors import needs_extra
from . import limits

# Formats that are decoded in this process. Pillow would hand EPS to an outside program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "HEIF")
_TOO_LARGE = f"it has more than the limit of {limits.MAX_IMAGE_PIXELS:,} pixels"
_DOUBTFUL_DEPTH = "it uses at most 12 of its bits per value, so its range is unclear"
_WHITE_IS_ZERO, _PLANAR, _SIGNED = 0, 2, 2


def decode(content: bytes) -> Image.Image:
    """Raises an error with the cause for a file that would be misread."""
    image = _open(content)
    if image.width * image.height > limits.MAX_IMAGE_PIXELS:
        raise ValueError(_TOO_LARGE)
    tags = dict(getattr(image, "tag_v2", {}))
    if tags.get(Tag.PlanarConfiguration) == _PLANAR:
        image = _open_planar(content)
    if tags:
        _check_tiff(image, tags)
    deep = re.search(";16[BLN]", str(getattr(image, "tile", "")))
    image.load()
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return _eight_bit(image, tags)
    # Of 16-bit colours, Pillow keeps only the upper byte.
    if deep and np.asarray(image)[..., :3].max() < 16:
        raise ValueError(_DOUBTFUL_DEPTH)
    return image.convert("RGB") if image.mode == "LAB" else image


def stated_size(content: bytes) -> tuple[int, ...]:
    """Height and width by the header alone, or nothing if the image may have to be turned."""
    image = _open(content)
    may_turn = image.format == "TIFF" or "exif" in image.info or "xmp" in image.info
    return () if may_turn and image.getexif().get(Tag.Orientation, 1) > 4 else image.size[::-1]


def _open(content: bytes) -> Image.Image:
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    try:
        with suppress(UnidentifiedImageError):
            return Image.open(io.BytesIO(content), formats=formats)
        if content[4:8] == b"ftyp" and b"avif" not in content[8:32]:
            with needs_extra("heic"):
                from pillow_heif import register_heif_opener
            register_heif_opener()
            with suppress(UnidentifiedImageError):
                return Image.open(io.BytesIO(content), formats=["HEIF"])
    except Image.DecompressionBombError:
        raise ValueError(_TOO_LARGE) from None
    if content.startswith(tuple(TiffImagePlugin.PREFIXES)):
        raise ValueError("it is a damaged TIFF, or its number type or channels are not supported")
    raise ValueError("its content is no known image format")


def _open_planar(content: bytes) -> Image.Image:
    """Pillow's built-in decoder takes every plane for plain bytes. Its libtiff does not."""
    before, TiffImagePlugin.READ_LIBTIFF = TiffImagePlugin.READ_LIBTIFF, True
    try:
        return _open(content)
    finally:
        TiffImagePlugin.READ_LIBTIFF = before


def _check_tiff(image: Any, tags: dict[int, Any]) -> None:
    """Refuse the kinds that Pillow garbles without an error."""
    if image.mode == "L" and _SIGNED in tags.get(Tag.SampleFormat, ()):
        raise ValueError("it is a TIFF of signed bytes")
    if image.mode in ("I", "F") and image.use_load_libtiff and image.tag_v2.prefix == b"MM":
        raise ValueError("it is a compressed big-endian TIFF of signed or floating-point numbers")
    if tags.get(Tag.PlanarConfiguration) == _PLANAR and image.mode in ("LA", "La", "PA", "LAB"):
        raise ValueError(f"it is a planar TIFF with the channels {image.mode}")


def _eight_bit(image: Image.Image, tags: dict[int, Any]) -> Image.Image:
    values = np.asarray(image, np.float64)
    white = _white(values, image.mode == "F", tags)
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(f"it has values outside 0 to {white}")
    if tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
        values = white - values
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


def _white(values: Any, floating: bool, tags: dict[int, Any]) -> int:
    """The top of the range. Files often hold fewer bits than their number type has."""
    most = values.max()
    if floating:
        return 255 if most > 1 and (values == np.rint(values)).all() else 1
    if tags.get(Tag.BitsPerSample) == (12,):
        return 2**12 - 1
    declared = tags.get(Tag.MaxSampleValue, (0,))[0]
    if declared >= most and declared in [2**bits - 1 for bits in range(8, 17)]:
        return declared
    if 2**8 <= most < 2**12:
        raise ValueError(_DOUBTFUL_DEPTH)
    # Keras and torchvision, too, take values up to 255 as they are.
    return 255 if most < 2**8 else 2**16 - 1
