"""The effects of revision 1 that have since changed, for the replay of runs that stored them."""

import math

import numpy as np

from ...core.arrays import Array


def contrast(picture: Array, factor: float, pattern: int) -> Array:
    return picture.mean() + factor * (picture - picture.mean())


def blur(picture: Array, sigma: float, pattern: int) -> Array:
    from scipy import ndimage

    return ndimage.gaussian_filter(picture, (sigma, sigma, 0), mode="nearest")


def noise(picture: Array, sigma: float, pattern: int) -> Array:
    return picture + sigma * np.random.RandomState(pattern).standard_normal(picture.shape)


def rotation(picture: Array, degrees: float, pattern: int) -> Array:
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return _bilinear(picture, np.array([[cosine, sine], [-sine, cosine]]))


def scale(picture: Array, factor: float, pattern: int) -> Array:
    return _bilinear(picture, np.eye(2) / factor)


def shift_x(picture: Array, pixels: float, pattern: int) -> Array:
    return picture.take(np.arange(picture.shape[1]) - int(pixels), axis=1, mode="clip")


def shift_y(picture: Array, pixels: float, pattern: int) -> Array:
    return picture.take(np.arange(picture.shape[0]) - int(pixels), axis=0, mode="clip")


def _bilinear(picture: Array, matrix: Array) -> Array:
    from scipy import ndimage

    centre = (np.array(picture.shape[:2]) - 1) / 2
    return np.dstack(
        [
            ndimage.affine_transform(
                plane, matrix, centre - matrix @ centre, order=1, mode="nearest"
            )
            for plane in np.moveaxis(picture, 2, 0)
        ]
    )
