"""How a detector is fed, and how its outputs become boxes. `--boxes` gives this in words."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ....core.arrays import Array, sigmoid
from ....core.boxes import mapped, placed, suppressed
from ....core.errors import InputError
from ....core.resizing import RESIZE_METHODS
from ...preprocessing import PREPROCESSING

# Each layout's usual order, units and fit.
LAYOUTS = {
    "boxes": ("xyxy", "pixels", "stretch"),
    "ssd": ("yxyx", "normalised", "stretch"),
    "detr": ("cxcywh", "normalised", "stretch"),
    "detr-sigmoid": ("cxcywh", "normalised", "stretch"),
    "yolo": ("cxcywh", "pixels", "letterbox"),
    "yolo-objectness": ("cxcywh", "pixels", "letterbox"),
    "yolo-nms": ("xyxy", "pixels", "letterbox"),
}
CHOICES: dict[str, Any] = {
    "layout": LAYOUTS,
    "order": ("xyxy", "yxyx", "cxcywh", "cycxhw", "xywh"),
    "units": ("pixels", "normalised"),
    "fit": ("stretch", "letterbox", "corner"),
    "resize": RESIZE_METHODS,
    "scaling": (*PREPROCESSING, "given", "processor", "uint8"),
    "suppress": ("by-class", "across-classes"),
}
USUAL_IOUS = (0.45, 0.3, 0.4, 0.5, 0.6, 0.65, 0.7)
_NUMBERS = {"iou": float, "offset": int, "pad": int, "height": int, "width": int}


@dataclass(frozen=True)
class Format:
    """None leaves a setting open. docs/detectors.md describes them."""

    layout: str | None = None
    order: str | None = None
    units: str | None = None
    fit: str | None = None
    resize: str | None = None
    scaling: str | None = None
    suppress: str | None = None
    iou: float | None = None
    offset: int | None = None
    pad: int | None = None
    height: int | None = None
    width: int | None = None

    @classmethod
    def of(cls, text: str | None) -> "Format":
        settings: dict[str, Any] = {}
        for word in (word for word in (text or "auto").split("+") if word != "auto"):
            name, _, value = word.partition("=")
            try:
                name = name if value else next(key for key in CHOICES if word in CHOICES[key])
                settings[name] = _NUMBERS[name](value) if value else word
            except (KeyError, StopIteration, ValueError):
                words = [
                    *(x for name in ("layout", "order", "units", "fit") for x in CHOICES[name])
                ]
                raise InputError(
                    f"--boxes has no word {word!r}. Join such as these with +: "
                    f"{', '.join(words)}, offset=N, iou=X."
                ) from None
        return cls(**settings)

    @property
    def given(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    def __str__(self) -> str:
        return "+".join(x if name in CHOICES else f"{name}={x}" for name, x in self.given.items())

    @property
    def in_effect(self) -> "Format":
        """Without the settings that change nothing."""
        idle = [] if self.suppresses else ["iou", "suppress"]
        idle += ["fit", "resize"] * (self.scaling == "processor" or not self.height)
        idle += ["pad"] * ("fit" in idle or self.fit == "stretch") + ["offset"] * (not self.offset)
        return replace(self, **dict.fromkeys(idle), height=None, width=None)

    def over(self, other: "Format") -> "Format":
        return replace(other, **self.given)

    def usual(self) -> "Format":
        """With what is usual for its layout, wherever it is open."""
        order, units, fit = LAYOUTS[self.layout or "boxes"]
        return self.over(
            Format(None, order, units, fit, "bilinear", None, "by-class", 0.45, 0, 114)
        )

    @property
    def suppresses(self) -> bool:
        """Whether suppression is left to the code around the model."""
        return self.layout in ("yolo", "yolo-objectness")

    def boxes(self, outputs: Mapping[str, Array], size: tuple[int, ...], least: float) -> Array:
        """In the pixels of an input of this size. Those with a score below `least` are left out."""
        if not all(np.isfinite(values).all() for values in outputs.values()):
            return np.full((1, 6), np.nan)
        boxes = _read(str(self.layout), outputs).astype(float)
        boxes = as_corners(boxes[boxes[:, 4] >= least], str(self.order))
        boxes = mapped(boxes, size[1::-1] if self.units == "normalised" else 1)
        boxes[:, 5] += self.offset or 0
        by_class = self.suppress == "by-class"
        return suppressed(boxes, self.iou or 0, by_class=by_class) if self.suppresses else boxes


def as_corners(boxes: Array, order: str) -> Array:
    first, second = np.split(
        boxes[:, [1, 0, 3, 2] if order[-2:] in ("yx", "hw") else range(4)], 2, 1
    )
    if order.startswith("c"):
        first = first - second / 2
    return placed(boxes, np.hstack([first, first + second if "w" in order else second]))


def _is_whole(values: Array) -> bool:
    return not (values % 1).any()


def _tensors(outputs: Mapping[str, Array]) -> tuple[list[Array], list[Array]]:
    """Those with two axes and those with one, once any batch axis is gone."""
    has_batch = any(x.ndim == 3 for x in outputs.values())
    tensors = [x[0] if has_batch and x.ndim > 1 else x for x in outputs.values()]
    return [x for x in tensors if x.ndim == 2], [x for x in tensors if x.ndim == 1]


def _named(outputs: Mapping[str, Array], *words: str) -> Any:
    names = (name for name in outputs if name.lower().removeprefix("detection_") in words)
    return next((outputs[name].ravel() for name in names), None)


def _split(tables: list[Array]) -> tuple[Array, Array]:
    """Boxes and class scores. If both are four wide, boxes are those within 0 and 1, or first."""
    tables = [
        x.T if all(t.shape[1] == tables[0].shape[1] > 4 for t in tables) else x for x in tables
    ]
    boxes, scores = sorted(tables, key=lambda x: (x.shape[1] != 4, x.min() < -0.5, x.max() <= 1))
    return boxes, scores


def layouts_of(outputs: Mapping[str, Array], classes: int = 0) -> list[str]:
    """Those that fit these outputs, the likeliest first. Softmax needs a column for no object."""
    tables, lists = _tensors(outputs)
    if any(x.shape[1] == 4 for x in tables) and len(lists) >= 2:
        is_tensorflow = "detection_boxes" in outputs or (len(lists) == 3 and "boxes" not in outputs)
        return ["ssd" if is_tensorflow else "boxes"]
    if len(tables) == 2 and any(4 in x.shape for x in tables):
        if 0 <= (scores := _split(tables)[1]).min() <= scores.max() <= 1:
            return ["yolo"]
        if scores.shape[1] in (classes, classes + 1):
            return ["detr" if scores.shape[1] > classes else "detr-sigmoid"]
        is_last_empty = np.mean(scores.argmax(axis=1) == scores.shape[1] - 1) > 0.3
        return ["detr"] if is_last_empty else ["detr-sigmoid", "detr"]
    if len(tables) != 1 or max(tables[0].shape) < 5:
        return []
    rows, columns = (table := tables[0]).shape
    if columns in (6, 7) and _is_whole(table[:, 5]) and (rows <= 1000 or table[:, 5].any()):
        return ["yolo-nms"]
    return ["yolo"] if rows < columns or columns == 5 else ["yolo-objectness", "yolo"]


def _read(layout: str, outputs: Mapping[str, Array]) -> Array:
    tables, lists = _tensors(outputs)
    if layout in ("boxes", "ssd"):
        table = next(x for x in tables if x.shape[1] == 4)
        scores, labels = _named(outputs, "scores"), _named(outputs, "labels", "classes")
        count = _named(outputs, "num_detections", "num_dets")
        if scores is None or labels is None:  # TFLite's converters order them in two ways.
            lists = sorted(
                lists, key=lambda x: (len(x) != len(table), _is_whole(x), x.max(initial=0) > 1)
            )
            scores, labels, count = (*lists, None)[:3]
        rows = np.column_stack([table, scores, labels])
        return rows if count is None else rows[: int(count[0])]
    if layout == "yolo-nms":
        return tables[0][:, [1, 2, 3, 4, 6, 5]] if tables[0].shape[1] == 7 else tables[0]
    if len(tables) == 2:
        table, scores = _split(tables)
    else:
        table, scores = np.split(
            tables[0].T if len(tables[0]) < len(tables[0].T) else tables[0], [4], 1
        )
    if layout == "detr-sigmoid":
        rows, labels = np.unravel_index(np.argsort(-scores, axis=None)[:100], scores.shape)
        return np.column_stack([table[rows], sigmoid(scores[rows, labels]), labels])
    if layout == "detr":
        from scipy.special import softmax

        scores = softmax(scores, axis=1)[:, :-1]
    elif layout == "yolo-objectness":
        scores = scores[:, :1] * scores[:, 1:]
    return np.column_stack([table, scores.max(axis=1), scores.argmax(axis=1)])
