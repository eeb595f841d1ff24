"""Boxes are arrays with a row each: left, top, right, bottom, score and class."""

from typing import Any, NamedTuple

import numpy as np

from .arrays import Array
from .errors import InputError

HEADER, MOST_BOXES = 8, 1000
WIDTH = HEADER + 6 * MOST_BOXES
"""A detector's scores: the header of its photograph, and then its boxes."""
LEAST_SCORE = 0.001
UNMOVED = np.eye(3)


def header(size: Any, geometry: Array = UNMOVED) -> Array:
    """Height and width, and the affine map from the original photograph to this one."""
    return np.array([*size[:2], *geometry[:2].ravel()], np.float32)


def read_header(row: Array) -> tuple[tuple[int, int], Array]:
    return (round(row[0]), round(row[1])), np.vstack([row[2:HEADER].reshape(2, 3), UNMOVED[2]])


class Detections(NamedTuple):
    """The boxes in one photograph, the surest first."""

    boxes: Array
    size: tuple[int, int]
    geometry: Array = UNMOVED

    @classmethod
    def of_scores(cls, row: Array) -> "Detections":
        boxes = row[HEADER:].reshape(-1, 6).astype(float)
        return cls(boxes[boxes[:, 4] > 0], *read_header(row))

    def scores(self) -> Array:
        if not np.isfinite(self.boxes).all():
            return np.full(WIDTH, np.nan, np.float32)
        boxes = self.boxes[np.argsort(-self.boxes[:, 4], kind="stable")]
        if (boxes[MOST_BOXES:, 4] > 0.25).any():
            raise InputError(
                f"A detector gives more than the limit of {MOST_BOXES:,} confident boxes for one "
                "photograph. Suppress its duplicates, or cut the photograph into tiles."
            )
        row = np.concatenate([header(self.size, self.geometry), boxes[:MOST_BOXES].ravel()])
        return np.pad(row, (0, WIDTH - len(row))).astype(np.float32)

    @classmethod
    def of_answer(cls, answer: dict[str, Any]) -> "Detections":
        columns = np.reshape(answer["boxes"], (-1, 4)), answer["scores"], answer["labels"]
        geometry = np.array(answer.get("geometry", UNMOVED))
        return cls(np.column_stack(columns), tuple(answer["size"]), geometry)

    def answer(self) -> dict[str, Any]:
        """For a run's journals, in torchvision's words."""
        moved = {} if (self.geometry == UNMOVED).all() else {"geometry": self.geometry.tolist()}
        return moved | {
            "size": [*self.size],
            "boxes": self.boxes[:, :4].round(2).tolist(),
            "scores": self.boxes[:, 4].round(5).tolist(),
            "labels": self.boxes[:, 5].round().astype(int).tolist(),
        }

    def above(self, score: float) -> "Detections":
        return self._replace(boxes=self.boxes[self.boxes[:, 4] >= score])


def placed(boxes: Array, corners: Array) -> Array:
    return np.column_stack([corners, boxes[:, 4:]])


def mapped(boxes: Array, factors: Any = 1, offsets: Any = 0) -> Array:
    """Each is one number, or one for x and one for y."""
    return placed(boxes, (boxes[:, :4].reshape(-1, 2, 2) * factors + offsets).reshape(-1, 4))


def clipped(boxes: Array, frame: Any) -> Array:
    return placed(boxes, boxes[:, :4].clip(np.tile(frame[:2], 2), np.tile(frame[2:4], 2)))


def areas(boxes: Array) -> Array:
    return np.asarray((boxes[:, 2:4] - boxes[:, :2]).clip(0).prod(axis=1))


def as_xywh(boxes: Array) -> Array:
    return np.column_stack([boxes[:, :2], (boxes[:, 2:4] - boxes[:, :2]).clip(0)])


def overlaps(first: Array, second: Array, *, crowds: bool = False) -> Array:
    """[first, second]: intersection over union, or with `crowds` over the first's area."""
    from pycocotools.mask import iou

    if not len(first) or not len(second):
        return np.zeros((len(first), len(second)))
    return np.asarray(iou(as_xywh(first), as_xywh(second), [crowds] * len(second)))


def suppressed(boxes: Array, iou: float, *, by_class: bool = True) -> Array:
    """Greedy non-maximum suppression of the 3,000 surest."""
    boxes = boxes[np.argsort(-boxes[:, 4], kind="stable")[:3000]]
    kept = np.ones(len(boxes), bool)
    for label in np.unique(boxes[:, 5]) if by_class else [None]:
        rows = np.flatnonzero((boxes[:, 5] == label) | (not by_class))
        for at, rivals in enumerate(np.triu(overlaps(boxes[rows], boxes[rows]) > iou, 1)):
            if kept[rows[at]]:
                kept[rows[rivals]] = False
    return boxes[kept]
