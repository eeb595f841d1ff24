"""Generated road scenes, for running without the real frames."""

import numpy as np

import deepxplore as dx

from .data import SHAPE

_OVERSAMPLING = 3


def draw_scenes(count: int) -> dx.Array:
    rng = np.random.default_rng(0)
    return np.stack([_scene(rng) for _ in range(count)])


def _scene(rng: np.random.Generator) -> dx.Array:
    """A road that bends towards the horizon, between verges, under hills and sky."""
    side = SHAPE[0] * _OVERSAMPLING
    y, x = np.ogrid[0 : 1 : side * 1j, 0 : 1 : side * 1j]
    horizon, bend = rng.uniform(0.45, 0.55), rng.uniform(-0.45, 0.45)
    nearness = np.clip((y - horizon) / (1 - horizon), 0, 1)
    centre = 0.5 + bend * (1 - nearness) ** 3 + rng.uniform(-0.1, 0.1) * nearness
    across = (x - centre) / (0.02 + 0.6 * nearness)
    waves = sum(np.sin(x * rate + rng.uniform(0, 7)) / rate for rate in (4, 9, 23, 57))
    ground, light = y > horizon, rng.uniform(0.6, 1.2)
    dashes = np.sin(3 / (nearness + 0.1) + rng.uniform(0, 7)) > 0

    image = np.empty((side, side, 3))
    image[:] = np.array([120, 160, 215]) + 70 * y[..., None]
    for mask, colour in (
        (y > horizon - rng.uniform(0.05, 0.3) + 0.25 * waves, (38, 52, 36)),
        (ground & (x >= 0), rng.uniform((70, 75, 40), (120, 110, 70))),
        (ground & (np.abs(across) < 1.15), (88, 88, 92)),
        (ground & (np.abs(across - 1) < 0.035), (225, 225, 220)),
        (ground & (np.abs(across + 0.7) < 0.035) & dashes, (215, 180, 70)),
    ):
        image[mask] = light * np.asarray(colour)
    pixels = image.reshape(SHAPE[0], _OVERSAMPLING, SHAPE[1], _OVERSAMPLING, 3).mean(axis=(1, 3))
    return np.clip(pixels + rng.normal(0, 3, (*SHAPE[:2], 1)), 0, 255).astype(np.uint8)
