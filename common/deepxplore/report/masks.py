"""Each model's mask as a picture, where they differ, and what the colours mean."""

import colorsys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..oracles.base import Answers
from ..oracles.segmentation import class_text

_MOST_IN_LEGEND = 12


class Masks(NamedTuple):
    """Pictures with their captions, and class names with their colours."""

    pictures: list[tuple[str, Image.Image]]
    legend: list[tuple[str, str]]


def _colour(label: int) -> tuple[int, ...]:
    """Steps of the golden ratio keep neighbouring classes apart. Class 0 is mostly background."""
    hue, lightness = (0.95 + 0.618034 * label) % 1, (0.72, 0.38, 0.55)[label % 3]
    shares = colorsys.hls_to_rgb(hue, lightness, 0.7) if label else (0.85, 0.85, 0.85)
    return tuple(round(255 * share) for share in shares)


def draw_masks(part: Answers, model_names: Sequence[str]) -> Masks | None:
    if part.oracle.drawn_as != "masks":
        return None
    masks = np.asarray(part.answers, int)
    differ = (masks != masks[0]).any(axis=0)
    labels, places = np.unique(masks, return_inverse=True)
    places, palette = places.reshape(masks.shape), [_colour(label) for label in labels.tolist()]
    arrays = [*np.array(palette, np.uint8)[places], np.where(differ, 0, 255).astype(np.uint8)]
    pictures = [Image.fromarray(array).convert("RGB") for array in arrays]
    # The classes in dispute come first, then the largest.
    sizes = [
        np.bincount(region.ravel(), minlength=len(labels)) for region in (places, places[:, differ])
    ]
    legend = [
        (class_text(int(labels[at]), part.class_names), f"#{bytes(palette[at]).hex()}")
        for at in sorted(np.lexsort(sizes)[-_MOST_IN_LEGEND:])
    ]
    return Masks(list(zip([*model_names, "differ (black)"], pictures, strict=True)), legend)
