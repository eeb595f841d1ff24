"""The usual faults of a converted detector. One is named only if undoing it removes the error."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ....core.arrays import Array
from ....core.boxes import Detections, mapped, placed, suppressed
from ....core.resizing import as_image, stretched
from ....models.adapters.detection.base import Detector, Wrapped
from ....models.adapters.detection.formats import CHOICES, USUAL_IOUS, Format, as_corners
from ....oracles.detection import Detection

_ORDERS = {
    "xyxy": "corners",
    "yxyx": "corners with y before x",
    "cxcywh": "centres and sizes",
    "cycxhw": "centres and sizes with y before x",
    "xywh": "one corner and a size",
}
_SWAPPED = "The copy has x and y swapped"
_LETTERBOX = "Letterbox against stretch"


class Case(NamedTuple):
    """A photograph, with the source's boxes and the copy's."""

    photo: Array
    source: Array
    copy: Array

    @property
    def sides(self) -> Array:
        """Width and height."""
        return np.array(self.photo.shape[1::-1])


Undo = Callable[[Case], Case]


def box_error(oracle: Detection, source: Array, copy: Array, photo: Array) -> float:
    """About 1 for each box that differs, and less for one that is only a little off."""
    error, size = 0.0, photo.shape[:2]
    for a, b, kind, margin, overlap in oracle.pairs(
        Detections(source, size), Detections(copy, size)
    ):
        if a is None or b is None:
            error += margin > 0
        else:
            error += 1 - overlap + abs(a[4] - b[4]) + (kind == "other class" or a[5] != b[5])
    return error


def _order_text(order: str, expected: str) -> str:
    if {order, expected} in ({"xyxy", "yxyx"}, {"cxcywh", "cycxhw"}):
        return _SWAPPED
    return f"The copy gives {_ORDERS[order]}, where {_ORDERS[expected]} are expected"


def rereadings(form: Format) -> dict[str, Format]:
    """Other ways to read the same outputs, each with the fault that it would stand for."""
    units = "pixels" if form.units == "normalised" else "normalised"
    unit_text = "in pixels, not normalised" if units == "pixels" else "normalised, not in pixels"
    orders = {_order_text(x, str(form.order)): x for x in CHOICES["order"] if x != form.order}
    ways = {text: replace(form, order=order) for text, order in orders.items()}
    ways[f"The copy's boxes are {unit_text}"] = replace(form, units=units)
    return ways | {
        f"{text}, and its boxes are {unit_text}": replace(form, order=order, units=units)
        for text, order in orders.items()
    }


def _of_copy(change: Callable[[Array, Array], Array]) -> Undo:
    """`change` gets the copy's boxes, and the photograph's width and height."""
    return lambda case: case._replace(copy=change(case.copy, case.sides))


def _read_as(order: str, boxes: Array, sides: Array) -> Array:
    return as_corners(boxes, order)


def _moved_classes(offset: int, boxes: Array, sides: Array) -> Array:
    return boxes - np.eye(6)[5] * offset


def _pad(sides: Array) -> Array:
    return (sides.max() - sides) / 2


def _in_final_boxes(cases: Sequence[Case]) -> Iterator[tuple[str, Undo]]:
    for order in CHOICES["order"][1:]:
        yield _order_text(order, "xyxy"), _of_copy(partial(_read_as, order))
    yield _SWAPPED, _of_copy(lambda b, s: mapped(as_corners(mapped(b, 1 / s), "yxyx"), s))
    text = "The copy's boxes are scaled back with width and height swapped"
    yield text, _of_copy(lambda b, s: mapped(b, s / s[::-1]))
    yield "The copy's boxes are normalised, not in pixels", _of_copy(mapped)
    yield (
        "The copy's boxes are pixels, but are scaled as if normalised",
        _of_copy(lambda b, s: mapped(b, 1 / s)),
    )
    yield (
        "The copy reads corners as centres and sizes",
        _of_copy(
            lambda b, s: placed(b, np.hstack([(b[:, :2] + b[:, 2:4]) / 2, b[:, 2:4] - b[:, :2]]))
        ),
    )
    yield (
        "The padding of the letterbox is not removed from the copy's boxes",
        _of_copy(lambda b, s: mapped(b, 1, -_pad(s))),
    )
    padded = f"{_LETTERBOX}: the copy's input is padded, but its boxes are scaled as if stretched"
    yield padded, _of_copy(lambda b, s: mapped(b, s.max() / s, -_pad(s)))
    yield padded, _of_copy(lambda b, s: mapped(b, s.max() / s))
    yield (
        f"{_LETTERBOX}: the copy's input is stretched, but its boxes are scaled as if padded",
        _of_copy(lambda b, s: mapped(b, s / s.max(), _pad(s) * s / s.max())),
    )
    tops = [(x.source[0], x.copy[0], x.sides) for x in cases if len(x.source) and len(x.copy)]
    for offset in dict.fromkeys(round(theirs[5] - ours[5]) for ours, theirs, _ in tops[:8]):
        text = f"The copy's classes are offset by {offset:+} from the source's"
        yield from [(text, _of_copy(partial(_moved_classes, offset)))] if offset else []
    # A model's input size shows in how much larger its boxes are.
    if sizes := [s * (b[2:4] - b[:2]) / np.maximum(a[2:4] - a[:2], 1e-9) for a, b, s in tops]:
        size = np.maximum(np.median(sizes, axis=0).round(), 1)
        text = "The copy's boxes are in the pixels of its input, and are not scaled back"
        yield text, _of_copy(lambda b, s: mapped(b, s / size))
        yield (
            f"{text}, nor is the padding removed",
            _of_copy(lambda b, s: mapped(b, s.max() / size.max(), -_pad(s))),
        )
    # As between COCO's 91 ids and its 80 classes.
    classes = {theirs[5]: ours[5] for ours, theirs, _ in tops}
    if len({*classes.values()}) == len(classes):
        yield "The copy numbers its classes in another way", _with_classes(cases)


def _with_classes(cases: Sequence[Case]) -> Undo:
    """Each of the copy's classes becomes that of the source's boxes in the same places."""
    classes: dict[float, float] = {}
    for case in cases:
        sides = (Detections(boxes, case.photo.shape[:2]) for boxes in case[1:])
        for a, b, _, _, overlap in Detection().pairs(*sides):
            if a is not None and b is not None and overlap > 0.9 and a[5] not in classes.values():
                classes.setdefault(b[5], a[5])
    return _of_copy(lambda b, s: np.column_stack([b[:, :5], [classes.get(x, x) for x in b[:, 5]]]))


def _in_suppression() -> Iterator[tuple[str, Undo]]:
    def undo(side: str, iou: float, by_class: bool, case: Case) -> Case:
        return case._replace(**{side: suppressed(getattr(case, side), iou, by_class=by_class)})

    for by_class, classes in ((True, "within a class"), (False, "across classes")):
        for iou in (0.7, 0.65, 0.6, 0.5, 0.45, 0.4, 0.3, 0.2, 0.1, 0.05, 0.01):
            for side, other in (("copy", "source"), ("source", "copy")):
                text = f"the {side} keeps boxes that overlap by over {iou} {classes}"
                yield (
                    f"Another suppression: {text}, and the {other} does not",
                    partial(undo, side, iou, by_class),
                )


def _in_the_input(
    oracle: Detection, source: Detector, copy: Detector
) -> Iterator[tuple[str, Undo]]:
    """Each takes a pass. On a square photograph, a letterbox and a stretch are the same."""

    def square(case: Case) -> Case:
        photo = stretched(as_image(case.photo), [case.sides.max()] * 2, "bilinear")
        expected = source.detect(photo)
        if isinstance(copy, Wrapped) and copy.open_suppression:
            return Case(photo, expected, nearest_suppression(oracle, copy, photo, expected))
        return Case(photo, expected, copy.detect(photo))

    yield f"{_LETTERBOX}: the two fit a photograph to their input in different ways", square
    yield (
        "The copy takes its colours in the other order, RGB against BGR",
        lambda case: case._replace(copy=copy.detect(np.ascontiguousarray(case.photo[..., ::-1]))),
    )


def _in_the_file(copy: Wrapped, cases: Sequence[Case], floor: float) -> Iterator[tuple[str, Undo]]:
    readers = {id(case.photo): copy.outputs(case.photo)[1] for case in cases}

    def undo(form: Format, case: Case) -> Case:
        return case._replace(copy=readers[id(case.photo)](form, floor))

    for text, form in rereadings(copy.format).items():
        words = "+".join(x for name, x in form.given.items() if x != copy.format.given[name])
        yield f"{text} (if your code reads it so, pass --boxes {words})", partial(undo, form)


def nearest_suppression(oracle: Detection, copy: Wrapped, photo: Array, source: Array) -> Array:
    """The copy's boxes. A threshold that no file holds and nobody gave is not its fault."""
    read, ways = copy.outputs(photo)[1], product(USUAL_IOUS, CHOICES["suppress"])
    forms = [replace(copy.format, iou=iou, suppress=how) for iou, how in ways]
    return read(min(forms, key=lambda x: box_error(oracle, source, read(x, oracle.floor), photo)))


def explain(
    oracle: Detection, source: Detector, copy: Detector, cases: Sequence[Case], *, rounds: bool
) -> str | None:
    """`rounds` says that rounding may have changed boxes, so that chance must be ruled out."""

    def error(cases: Sequence[Case]) -> float:
        return sum(box_error(oracle, source, copy, photo) for photo, source, copy in cases)

    def best(
        suspects: Iterator[tuple[str, Undo]], cases: Sequence[Case], least: float
    ) -> str | None:
        before, left = error(cases), dict[str, float]()
        for text, undo in suspects:
            undone = [*map(undo, cases)]
            if any((case.source[:, 4] >= oracle.min_score).any() for case in undone):
                left[text] = min(error(undone), left.get(text, np.inf))
        # Of two that do about as well, the first is the plainer.
        text = next((x for x in left if left[x] <= min(left.values()) + before / 50), "")
        if not text or before - left[text] <= max(least * before, 1 if rounds else 0.25):
            return None
        return f"{text}. Undoing that removes {1 - left[text] / before:.0%} of the boxes' error."

    worst = sorted(cases, key=lambda case: -error([case]))[:6]
    we_suppress = source.format.suppresses and copy.format.suppresses
    reads_raw = isinstance(copy, Wrapped) and (copy.is_file or copy.format.layout != "boxes")
    found = (
        (best(_in_the_file(copy, worst, oracle.floor), worst, 0.5) if reads_raw else None)  # type: ignore[arg-type]
        or best(_in_final_boxes(cases), cases, 0.5)
        or best(_in_suppression(), cases, 0.7 if rounds and not we_suppress else 0.5)
    )
    if found or not rounds:
        return found
    # Not the worst cases: on a new input, their error would fall by itself.
    found = best(_in_the_input(oracle, source, copy), cases[:8], 0.75)
    if (
        found
        and found.startswith(_LETTERBOX)
        and (more := best(_in_final_boxes(cases), cases, 0.2))
    ):
        return f"{more} On square photographs, over three quarters of it goes."
    return found
