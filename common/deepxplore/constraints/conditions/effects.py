"""What each condition does to one picture: float32 levels from 0 to 255, [height, width, channels].

`pattern` seeds what is random. It goes to RandomState, whose numbers NumPy never changes.
"""

import io
import math

import numpy as np

from ...core.arrays import Array

_GAMMA = 2.2
_FOG_LEVEL, _RAIN_LEVEL, _RAIN_OPACITY = 215, 225, 0.6


def exposure(picture: Array, stops: float, pattern: int) -> Array:
    """A stop doubles the light, and levels grow with a power of that."""
    return picture * 2 ** (stops / _GAMMA)


def contrast(picture: Array, factor: float, pattern: int) -> Array:
    return picture.mean() + factor * (picture - picture.mean())


def blur(picture: Array, sigma: float, pattern: int) -> Array:
    from scipy import ndimage

    return ndimage.gaussian_filter(picture, (sigma, sigma, 0), mode="nearest")


def noise(picture: Array, sigma: float, pattern: int) -> Array:
    return picture + sigma * np.random.RandomState(pattern).standard_normal(picture.shape)


def jpeg(picture: Array, quality: float, pattern: int) -> Array:
    from PIL import Image

    colours = 3 if picture.shape[2] >= 3 else 1
    pixels, buffer = np.rint(picture[..., :colours]).astype(np.uint8), io.BytesIO()
    image = Image.fromarray(pixels if colours == 3 else pixels[..., 0])
    image.save(buffer, "JPEG", quality=int(quality))
    with Image.open(buffer) as saved:
        return np.dstack([np.asarray(saved), picture[..., colours:]])


def _resampled(picture: Array, matrix: Array, shift: tuple[float, float] = (0, 0)) -> Array:
    """About the centre. The edge's pixels fill what comes into view."""
    from scipy import ndimage

    centre = (np.array(picture.shape[:2]) - 1) / 2
    offset = centre - matrix @ centre - shift
    return np.dstack(
        [
            ndimage.affine_transform(channel, matrix, offset, order=1, mode="nearest")
            for channel in np.moveaxis(picture, 2, 0)
        ]
    )


def rotation(picture: Array, degrees: float, pattern: int) -> Array:
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return _resampled(picture, np.array([[cosine, sine], [-sine, cosine]]))


def scale(picture: Array, factor: float, pattern: int) -> Array:
    return _resampled(picture, np.eye(2) / factor)


def shift_x(picture: Array, pixels: float, pattern: int) -> Array:
    return picture.take(np.arange(picture.shape[1]) - int(pixels), axis=1, mode="clip")


def shift_y(picture: Array, pixels: float, pattern: int) -> Array:
    return picture.take(np.arange(picture.shape[0]) - int(pixels), axis=0, mode="clip")


def fog(picture: Array, percent: float, pattern: int) -> Array:
    """Koschmieder's law, over an uneven depth: light is lost, and grey takes its place."""
    from PIL import Image

    coarse = np.random.RandomState(pattern).uniform(0.6, 1.4, (4, 4)).astype(np.float32)
    depth = Image.fromarray(coarse).resize(picture.shape[1::-1], Image.Resampling.BICUBIC)
    kept = (1 - percent / 100) ** np.asarray(depth)[..., None]
    return kept * picture + (1 - kept) * _FOG_LEVEL


def rain(picture: Array, percent: float, pattern: int) -> Array:
    """Slanted streaks over about this share of the picture. More rain keeps the earlier ones."""
    from PIL import Image, ImageDraw

    (height, width), random = picture.shape[:2], np.random.RandomState(pattern)
    # Drawn on a canvas of fixed size, so that streaks look alike on any picture.
    zoom = 448 / min(height, width)
    canvas = Image.new("L", (round(width * zoom), round(height * zoom)))
    length, thickness, slant = 36, 2, random.uniform(-0.35, 0.35)
    count = round(-math.log1p(-percent / 100) * canvas.width * canvas.height / (length * thickness))
    draw, half = ImageDraw.Draw(canvas), np.array([slant, 1]) * length / 2
    for centre in random.uniform(size=(count, 2)) * canvas.size:
        draw.line([*(centre - half), *(centre + half)], 255, thickness)
    cover = np.asarray(canvas.resize((width, height), Image.Resampling.BOX))[..., None] / 255
    return picture + _RAIN_OPACITY * cover * (_RAIN_LEVEL - picture)
