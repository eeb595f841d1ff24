"""Detectors' boxes on the photograph. Those that differ are drawn boldly, and named."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from ..core.arrays import Array
from ..core.boxes import Detections
from ..core.resizing import as_image
from ..oracles.detection import KINDS
from ..oracles.segmentation import class_text
from ..runs.run import Run
from ..spaces.photo import pixels_of
from .masks import Masks
from .pictures import font

SIDE = 560
_COLOURS = dict(zip(KINDS, ("#e6194b", "#ff8c00", "#c000ff", "#0082ff"), strict=True))
_AGREED = "#7dffb0"


def draw_boxes(run: Run, sides: Sequence[tuple[str, Array, Any]]) -> Masks | None:
    """A picture for each side: its caption, the saved input, and the answer on that."""
    oracle: Any = run.oracle
    sides = [side for side in sides if isinstance(side[2], dict)]
    found = [Detections.of_answer(answer) for _, _, answer in sides]
    differences, pictures = oracle.differences(found), []
    kinds = {tuple(x): pair.kind for pair in differences for x in pair[:2] if x is not None}
    for (caption, row, _), side in zip(sides, found, strict=True):
        image = as_image(pixels_of(row))
        zoom = SIDE / max(image.size)
        image = image.resize(
            [max(1, round(x * zoom)) for x in image.size], Image.Resampling.BICUBIC
        )
        boxes = [box for box in side.boxes if box[4] >= oracle.min_score or tuple(box) in kinds]
        for box in sorted(boxes, key=lambda box: tuple(box) in kinds):
            name = class_text(round(box[5]), run.domain["class_names"])
            _draw(image, box[:4] * zoom, kinds.get(tuple(box)), f"{name} {box[4]:.2f}")
        pictures.append((caption, image))
    legend = [(kind, _COLOURS[kind]) for kind in KINDS if kind in kinds.values()]
    return Masks(pictures, [*legend, ("no clear difference", _AGREED)]) if pictures else None


def _draw(image: Image.Image, corners: Array, kind: str | None, text: str) -> None:
    draw, ends = ImageDraw.Draw(image), np.subtract(image.size, 1)
    (left, top), (right, bottom) = np.sort(corners.reshape(2, 2).clip(0, ends), axis=0).tolist()
    draw.rectangle(
        (left, top, right, bottom), None, _COLOURS.get(kind or "", _AGREED), 4 if kind else 2
    )
    if kind:
        text = " ".join(text.split())
        place = max(0, min(left, image.width - font(17).getlength(text))), max(0, top - 20)
        draw.rectangle(draw.textbbox(place, text, font(17), stroke_width=2), _COLOURS[kind])
        draw.text(place, text, "white", font(17))
