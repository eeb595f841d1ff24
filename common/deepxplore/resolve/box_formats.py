"""The format in which each detector is fed and read.

What a file computes, such as the order of its coordinates, is read as is usual for its layout, so
that a departure shows as a fault. What the code around a file decides, such as letterboxing, is
taken from its source or confirmed against that.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, brief
from ..core.text import CONFIRMED
from ..models.adapters.detection.base import Detector, Wrapped
from ..models.adapters.detection.formats import CHOICES, USUAL_IOUS, Format, layouts_of
from ..models.adapters.function import Function
from ..models.adapters.tflite.adapter import TFLite
from ..oracles.detection import Detection
from ..questions.check.boxes.suspects import box_error, rereadings
from ..spaces.photo import pixels_of
from .reading import Examining

# In the order in which they are confirmed. The first four decide the model's input.
_OPEN: dict[str, Sequence[Any]] = {
    "scaling": ("unit", "torch", "tf", "none", "caffe"),
    "fit": CHOICES["fit"],
    "resize": ("bilinear", "tensorflow", "bicubic", "nearest"),
    "pad": (114, 0, 128),
    "iou": USUAL_IOUS,
    "suppress": CHOICES["suppress"],
}
_CONFIRMED_ON = 6
_LENIENT = Detection(0.25)


def settle(detectors: Sequence[Detector], examining: Examining) -> None:
    photos, source = [pixels_of(row).astype(np.uint8) for row in examining.sample], detectors[0]
    copy_size = detectors[1].size if examining.copies else None
    for detector in (one for one in detectors if isinstance(one, Wrapped)):
        is_copy = examining.copies and detector is not source
        layouts = _layouts(
            detector, photos[0], source.size if is_copy else copy_size, source.class_count
        )
        is_export = detector is not source and _adopt(source, detector, layouts, is_copy)
        is_raw = source.format.layout not in (None, "boxes")
        if is_copy and copy_size and not source.size and (is_export or is_raw):
            source.format = replace(source.format, height=copy_size[0], width=copy_size[1])
            examining.notes.append(
                "Both models get {}x{} pixels, as the copy must.".format(*copy_size)
            )
        if is_copy and not is_export and (detector.is_file or layouts != ["boxes"]):
            _confirm(source, detector, layouts, photos)
        _complete(detector, layouts, needs_size=not examining.copies)
        if detector.is_file or detector.format.layout != "boxes":
            note = f"Model {detector.name} is run as --boxes {detector.format.in_effect}."
            examining.notes.append(CONFIRMED * is_copy + note)


def _layouts(detector: Wrapped, photo: Array, other_size: Any, classes: int) -> list[str]:
    """Those that its outputs fit. TFLite files of YOLO come in both units, so values decide."""
    tried = detector.reading(scaling=detector.format.scaling or "unit", fit="stretch")
    for size in dict.fromkeys([detector.size, detector.size or other_size]):
        try:
            outputs, boxes = tried.reading(height=size and size[0], width=size and size[1]).outputs(
                photo
            )
            break
        except Exception as error:
            failure = error
    else:
        raise InputError(
            f"Model {detector.name} fails on a photograph ({brief(failure)}). Check --preprocess, "
            "and if it takes one size, give that with --input-size."
        ) from failure
    fitting, said = layouts_of(outputs, classes), detector.format.layout
    try:
        layouts = [said] if said else fitting
        boxes(Format(layouts[0]).usual())
    except (IndexError, StopIteration, ValueError) as error:
        shapes = ", ".join(f"{name} {values.shape}".strip() for name, values in outputs.items())
        raise InputError(
            f"The outputs of model {detector.name}, {shapes or 'none'}, are not in "
            f"{f'the layout {said}' if said else 'a usual layout of boxes'}. Call it in a "
            "function that returns boxes, scores and labels, and give module:function."
        ) from error
    if isinstance(detector.inner, TFLite) and layouts[0].startswith("yolo"):
        corners = Format(layouts[0]).usual().boxes(outputs, (1, 1), 0)[:, :4]
        if np.abs(corners).max(initial=0) < 2:
            detector.format = detector.format.over(Format(units="normalised"))
    return layouts


def _adopt(source: Detector, detector: Wrapped, layouts: list[str], is_copy: bool) -> bool:
    """If it is an export of the source, it gets the source's inputs and is read like it."""
    if source.processor and layouts[0].startswith("detr") and not detector.format.scaling:
        detector.format = detector.format.over(Format(scaling="processor"))
        return True
    is_pipeline = isinstance(source.inner, Function) and source.format.layout == "boxes"
    is_export = is_copy and source.format.layout in layouts and not is_pipeline
    if is_export and not (isinstance(detector.inner, Function) and layouts == ["boxes"]):
        detector.format = detector.format.over(source.format)
        return True
    return False


def _confirm(source: Detector, copy: Wrapped, layouts: list[str], photos: Sequence[Array]) -> None:
    """Each open setting gets the value with which the copy comes nearest to its source.

    A fault in the file must not hide that value, so each is judged in the reading that suits it.
    """
    seen = ((photo, source.detect(photo)) for photo in photos)
    examples = [
        *islice((x for x in seen if (x[1][:, 4] > _LENIENT.min_score).any()), _CONFIRMED_ON)
    ]
    said = copy.format
    if not examples:
        return

    @cache
    def readers(*settings: Any) -> list[Any]:
        tried = copy.reading(**dict(zip(_OPEN, settings, strict=False)))
        return [tried.outputs(photo)[1] for photo, _ in examples]

    def error(form: Format) -> float:
        pairs = [
            *zip(examples, readers(form.scaling, form.fit, form.resize, form.pad), strict=True)
        ]
        return min(
            sum(
                box_error(_LENIENT, x, read(way, _LENIENT.floor), photo)
                for (photo, x), read in pairs
            )
            for way in (form, *rereadings(form).values())
        )

    forms = (said.over(Format(layout, scaling="unit")).usual() for layout in layouts)
    best = min(forms, key=error)
    for name, values in [*_OPEN.items(), *[("layout", layouts)] * (len(layouts) > 1)] * 2:
        is_moot = (name in ("fit", "resize", "pad") and not copy.size) or (
            name in ("iou", "suppress") and not best.suppresses
        )
        if getattr(said, name) is None and not is_moot:
            forms = (replace(best, **{name: value}) for value in values)
            best = min([best, *forms], key=error)
    copy.format, copy.open_suppression = best, best.suppresses and said.iou is None


def _complete(detector: Wrapped, layouts: list[str], *, needs_size: bool) -> None:
    form = detector.format
    if len(layouts) > 1 and not form.layout:
        raise InputError(
            f"The outputs of model {detector.name} fit two layouts. Say which it has, with "
            f"--boxes {' or --boxes '.join(layouts)}."
        )
    if not form.scaling:
        raise InputError(
            f"Model {detector.name} does not say what pixels it takes. Say that with "
            "--preprocess: unit (divide by 255, as for YOLO), tf, torch, caffe or none."
        )
    is_raw = layouts[0] not in ("boxes", "ssd") and form.scaling != "processor"
    if needs_size and is_raw and not detector.size:
        raise InputError(
            f"Model {detector.name} takes any size. Give the one that it was trained on with "
            "--input-size HEIGHT,WIDTH."
        )
    detector.format = form.over(Format(layouts[0])).usual()
