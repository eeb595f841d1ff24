"""Mean average precision, by pycocotools."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from msgspec import Struct

from ..core.arrays import Array
from ..core.boxes import Detections, as_xywh


class Precision(Struct, frozen=True):
    """Over overlaps from 0.5 to 0.95. Sizes and classes without a true box are left out."""

    mean: float
    at_half: float
    by_size: dict[str, float]
    by_class: dict[str, float]


def average_precision(truths: Sequence[dict[str, Any]], found: Sequence[Array]) -> Precision | None:
    """For each photograph: its true boxes as an answer, and the boxes that were found in it."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    true_boxes = [Detections.of_answer(truth).boxes for truth in truths]
    classes = sorted({int(label) for boxes in true_boxes for label in boxes[:, 5]})
    sets = []
    with redirect_stdout(io.StringIO()):
        for every, extras in ((true_boxes, truths), (found, [{}] * len(found))):
            rows = [
                {"image_id": image, "bbox": box, "score": score, "category_id": round(label)}
                | {"area": extra["areas"][at] if "areas" in extra else box[2] * box[3]}
                | {"iscrowd": "crowds" in extra and extra["crowds"][at]}
                for image, (boxes, extra) in enumerate(zip(every, extras, strict=True))
                for at, (box, (score, label)) in enumerate(
                    zip(as_xywh(boxes).tolist(), boxes[:, 4:].tolist(), strict=True)
                )
            ]
            sets.append(coco := COCO())
            coco.dataset = {
                "images": [{"id": image} for image in range(len(truths))],
                "categories": [{"id": label} for label in classes],
                "annotations": [row | {"id": number} for number, row in enumerate(rows, 1)],
            }
            coco.createIndex()
        if not classes:
            return None
        evaluation = COCOeval(*sets, "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    mean, at_half, _, *sizes = evaluation.stats[:6].tolist()
    each = np.mean(evaluation.eval["precision"][..., 0, -1], axis=(0, 1)).tolist()
    by_size, by_class = (
        {key: value for key, value in zip(keys, values, strict=True) if value >= 0}
        for keys, values in ((("small", "medium", "large"), sizes), (map(str, classes), each))
    )
    return Precision(mean, at_half, by_size, by_class)
