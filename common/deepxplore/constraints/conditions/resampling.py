"""Turns and scales pictures without blurring them. Mirror images fill what comes into view.

Lines of pixels are moved by a spline of high degree. In the frequency domain, that costs no more
than a low degree, which would lose fine detail. A pure sinc would ring across the whole picture.
"""

import math

import numpy as np

from ...core.arrays import Array

_DEGREE = 15
_MARGIN = 12
"""Pixels on each side, over which the ringing at the end of a line dies away."""


def mirrored(places: Array, size: int) -> Array:
    """The index that each place has when a line is mirrored about both its ends."""
    places = places % (2 * size)
    return np.minimum(places, 2 * size - 1 - places)


def rotated(picture: Array, degrees: float) -> Array:
    """Anticlockwise about the centre: whole quarter turns, and then three shears (Paeth, 1986)."""
    (height, width), quarters = picture.shape[:2], round(degrees / 90)
    angle = math.radians(degrees - 90 * quarters)
    across, down = -math.tan(angle / 2), math.sin(angle)
    # Each shear needs room for what the later ones bring into view.
    last_width = _with_margins(width + abs(across) * height)
    first_height = _with_margins(height + abs(down) * last_width)
    first_width = _with_margins(last_width + abs(across) * first_height)
    planes = np.rot90(picture, quarters).transpose(2, 0, 1)
    top, left = (first_height - planes.shape[1]) // 2, (first_width - planes.shape[2]) // 2
    y, x = top + (planes.shape[1] - 1) / 2, left + (planes.shape[2] - 1) / 2
    planes = planes.take(mirrored(np.arange(first_height) - top, planes.shape[1]), axis=1)
    planes = planes.take(mirrored(np.arange(first_width) - left, planes.shape[2]), axis=2)
    # The centre keeps its fraction of a pixel, so that a slight turn hardly moves anything.
    cut = (first_width - last_width) // 2
    planes = _moved(planes, cut + across * (np.arange(first_height) - y), last_width)
    x -= cut
    starts = y - (height - 1) / 2 + down * (np.arange(last_width) - x)
    planes = _moved(planes.swapaxes(1, 2), starts, height).swapaxes(1, 2)
    starts = x - (width - 1) / 2 + across * _from_centre(height)
    return _moved(planes, starts, width).transpose(1, 2, 0)


def scaled(picture: Array, factor: float) -> Array:
    """About the centre."""
    rows, columns = (_scaling(size, factor) for size in picture.shape[:2])
    planes = np.ascontiguousarray(picture.transpose(2, 0, 1))
    return (rows @ planes @ columns.T).transpose(1, 2, 0)


def _scaling(size: int, factor: float) -> Array:
    """The matrix that scales a line. With its mirror image, the line repeats without a seam."""
    from scipy import fft

    places = (size - 1) / 2 + _from_centre(size) / factor
    weights = fft.irfft(_response(-places, 2 * size), 2 * size)
    return np.asarray(weights[:, :size] + weights[:, size:][:, ::-1])


def _moved(planes: Array, starts: Array, length: int) -> Array:
    """`length` pixels of each row, from its own start, which may lie between pixels."""
    from scipy import fft

    size = planes.shape[-1]
    return np.asarray(fft.irfft(fft.rfft(planes) * _response(starts, size), size)[..., :length])


def _response(offsets: Array, size: int) -> Array:
    """[offsets, frequencies]: the spline mixes each frequency with its nearest alias."""
    frequencies = np.arange(size // 2 + 1) / size
    alias = (frequencies / (1 - frequencies)) ** (_DEGREE + 1)
    share = (alias / (1 + alias)).astype(np.float32)
    mixed = 1 + share * (_phase(-offsets)[:, None] - 1)
    return np.asarray(_phase(np.outer(offsets, frequencies)) * mixed)


def _phase(turns: Array) -> Array:
    """exp(2πi turns), in single precision, which is many times quicker."""
    angles = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
    return np.asarray(np.cos(angles) + 1j * np.sin(angles))


def _from_centre(size: int) -> Array:
    return np.arange(size) - (size - 1) / 2


def _with_margins(size: float) -> int:
    from scipy import fft

    return int(fft.next_fast_len(math.ceil(size) + 2 * _MARGIN, real=True))
