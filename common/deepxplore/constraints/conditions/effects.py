"""What each condition does to one picture: float32 levels from 0 to 255, [height, width, channels].

`pattern` seeds what is random. It goes to RandomState, whose numbers NumPy never changes.
"""

import io
import math

import numpy as np

from ...core.arrays import Array
from .resampling import mirrored, rotated, scaled

_GAMMA = 2.2
_FOG_LEVEL, _RAIN_LEVEL, _RAIN_OPACITY = 215, 225, 0.6


def exposure(picture: Array, stops: float, pattern: int) -> Array:
    """A stop doubles the light, and levels grow with a power of that."""
    return picture * 2 ** (stops / _GAMMA)


def contrast(picture: Array, factor: float, pattern: int) -> Array:
    """About each channel's mean, which keeps the brightness and the colour."""
    return _with_means_of(picture, factor * picture)


def _with_means_of(picture: Array, changed: Array) -> Array:
    """Each channel gets the offset that restores its mean, even once values are clipped."""
    from scipy.optimize import brentq

    def restored(before: Array, after: Array) -> Array:
        mean, after = float(np.clip(before.mean(), 0, 255)), after.astype(np.float32)

        def excess(offset: float) -> float:
            return float((after + offset).clip(0, 255).mean()) - mean

        offset = mean - float(after.mean())
        if abs(excess(offset)) > 0.01:
            offset = brentq(excess, -after.max() - 1, 256 - after.min(), xtol=0.01)
        return after + offset

    return np.dstack([*map(restored, np.moveaxis(picture, 2, 0), np.moveaxis(changed, 2, 0))])


def blur(picture: Array, sigma: float, pattern: int) -> Array:
    from scipy import ndimage

    return ndimage.gaussian_filter(picture, (sigma, sigma, 0), mode="reflect")


def noise(picture: Array, sigma: float, pattern: int) -> Array:
    grain = sigma * np.random.RandomState(pattern).standard_normal(picture.shape)
    return _with_means_of(picture, picture + grain)


def jpeg(picture: Array, quality: float, pattern: int) -> Array:
    from PIL import Image

    colours = 3 if picture.shape[2] >= 3 else 1
    pixels, buffer = np.rint(picture[..., :colours]).astype(np.uint8), io.BytesIO()
    image = Image.fromarray(pixels if colours == 3 else pixels[..., 0])
    image.save(buffer, "JPEG", quality=int(quality))
    with Image.open(buffer) as saved:
        return np.dstack([np.asarray(saved), picture[..., colours:]])


def rotation(picture: Array, degrees: float, pattern: int) -> Array:
    return rotated(picture, degrees)


def scale(picture: Array, factor: float, pattern: int) -> Array:
    return scaled(picture, factor)


def shift_x(picture: Array, pixels: float, pattern: int) -> Array:
    width = picture.shape[1]
    return picture[:, mirrored(np.arange(width) - int(pixels), width)]


def shift_y(picture: Array, pixels: float, pattern: int) -> Array:
    return picture[mirrored(np.arange(len(picture)) - int(pixels), len(picture))]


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
    centres = random.uniform(size=(count, 2)) * canvas.size
    for ends in np.hstack([centres - half, centres + half]).tolist():
        draw.line(ends, 255, thickness)
    cover = np.asarray(canvas.resize((width, height), Image.Resampling.BOX))[..., None] / 255
    return picture + _RAIN_OPACITY * cover * (_RAIN_LEVEL - picture)
