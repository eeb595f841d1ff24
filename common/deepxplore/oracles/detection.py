"""The oracle for detectors: it matches boxes one to one, and names what is left over."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.boxes import Detections, areas, clipped, overlaps, placed
from ..core.errors import InputError
from .base import Oracle
from .segmentation import class_text

KINDS = ("missed", "extra", "other class", "moved")
# A score within this of the threshold may as well lie on its other side.
SLACK = 0.05
_LEAST_OVERLAP, _LEAST_IN_VIEW = 0.1, 0.8


class Pair(NamedTuple):
    """Two matched boxes, or one without a partner. With a margin above 0, `kind` is a fault."""

    first: Array | None
    second: Array | None
    kind: str
    margin: float
    overlap: float = 0.0


def _followed(boxes: Array, geometry: Array, roundness: float = 0.5) -> Array:
    """What a turned box holds is taken to be halfway between a rectangle and an ellipse."""
    halves, linear = (boxes[:, 2:4] - boxes[:, :2]) / 2, geometry[:2, :2].T
    centres = (boxes[:, :2] + halves) @ linear + geometry[:2, 2]
    halves = roundness * np.sqrt(halves**2 @ linear**2) + (1 - roundness) * halves @ abs(linear)
    return placed(boxes, np.hstack([centres - halves, centres + halves]))


def _in_one_frame(first: Detections, second: Detections) -> tuple[list[Array], list[Array], bool]:
    """Both sides' boxes in the second's picture, which of them both pictures show, and whether it
    was turned. A moved picture loses some objects, and gains mirror images of others.
    """
    frames = [np.array([[0, 0, *side.size[::-1], 0, 0]], float) for side in (first, second)]
    sides = [clipped(x.boxes, frame[0]) for x, frame in zip((first, second), frames, strict=True)]
    if np.allclose(first.geometry, second.geometry):
        return sides, [np.ones(len(boxes), bool) for boxes in sides], False
    move = second.geometry @ np.linalg.inv(first.geometry)
    across = _followed(sides[0], move), _followed(sides[1], np.linalg.inv(move))
    shown = [
        areas(clipped(boxes, frame[0])) >= _LEAST_IN_VIEW * areas(boxes)
        for boxes, frame in zip(across, frames[::-1], strict=True)
    ]
    common = clipped(_followed(frames[0], move, 0), frames[1][0])[0]
    return [clipped(across[0], common), clipped(sides[1], common)], shown, abs(move[0, 1]) > 0.02


@dataclass(frozen=True)
class Detection(Oracle):
    """Detectors disagree when a box is missed, is extra, has another class or has moved.

    Attributes:
        min_score: The threshold above which a box counts.
        tolerance: A box has moved if its intersection over union is below 1 less this.
    """

    min_score: float = 0.5
    tolerance: float = 0.5
    name = task = "detection"
    drawn_as = "boxes"
    takes_labels = True
    safety = 1e-3

    def __post_init__(self) -> None:
        if not (0 < self.min_score < 1 and 0 < self.tolerance <= 1 - _LEAST_OVERLAP):
            raise InputError(
                "For detectors, the least score lies between 0 and 1, and the tolerance between 0 "
                f"and 0.9. Correct {self.min_score!r} or {self.tolerance!r}."
            )

    @property
    def floor(self) -> float:
        """Less sure boxes can excuse nothing."""
        return self.min_score - 2 * SLACK

    def pairs(self, first: Detections, second: Detections) -> list[Pair]:
        """Every box that counts, with its partner. The clearest faults come first."""
        from scipy.optimize import linear_sum_assignment

        first, second = first.above(self.floor), second.above(self.floor)
        (ours, theirs), shown, turned = _in_one_frame(first, second)
        overlap, needed = overlaps(ours, theirs), (1 - self.tolerance) * (0.6 if turned else 1)
        overlap[(abs(ours[:, None, :4] - theirs[:, :4]) < 1).all(axis=2) & (overlap < needed)] = 1
        alike, near = ours[:, None, 5].round() == theirs[:, 5].round(), overlap >= needed
        tiers = np.select([alike & near, near, alike & (overlap > _LEAST_OVERLAP)], [64, 16, 4])
        likeness = overlap + np.minimum(ours[:, None, 4], theirs[:, 4])
        matched = linear_sum_assignment((tiers + likeness) * (tiers > 0), maximize=True)
        found: list[tuple[Any, Any]] = [at for at in zip(*matched, strict=True) if tiers[at]]
        taken = [{at[side] for at in found} for side in (0, 1)]
        found += [(row, None) for row in range(len(ours)) if row not in taken[0]]
        found += [(None, row) for row in range(len(theirs)) if row not in taken[1]]
        pairs = []
        for row, column in found:
            a, b = (
                None if at is None else x.boxes[at] for x, at in ((first, row), (second, column))
            )
            scores = [0.0 if box is None else box[4] for box in (a, b)]
            low, high = sorted(scores)
            in_view = (row is None or shown[0][row]) and (column is None or shown[1][column])
            if high < self.min_score or not in_view:
                continue
            kind, sure = KINDS[int(scores[1] > scores[0])], high - self.min_score - SLACK
            margin = min(sure, self.min_score - low, high - low - 2 * SLACK)
            if low and not (alike & near)[row, column]:
                kind = kind if low < self.min_score else KINDS[2 if near[row, column] else 3]
                margin = sure if near[row, column] else min(sure, needed - overlap[row, column])
            pairs.append(Pair(a, b, kind, float(margin), overlap[row, column] if low else 0.0))
        return sorted(pairs, key=lambda pair: -pair.margin)

    def differences(self, sides: Sequence[Detections]) -> list[Pair]:
        """Between the two that differ most clearly."""
        each = (self.pairs(*two) for two in combinations(sides, 2))
        widest = max(each, key=lambda pairs: pairs[0].margin if pairs else -1, default=[])
        return [pair for pair in widest if pair.margin > 0]

    def margin(self, scores: Array) -> Array:
        def widest(sides: Sequence[Detections]) -> float:
            pairs = (pair for two in combinations(sides, 2) for pair in self.pairs(*two))
            return max((pair.margin for pair in pairs), default=-1)

        return np.array([*map(widest, _by_input(scores))], float)

    def gap(self, scores: Array) -> Array:
        """How many boxes differ."""
        return np.array([len(self.differences(sides)) for sides in _by_input(scores)], float)

    def facts(self, scores: Array) -> dict[str, Array]:
        each = (Counter(x.kind for x in self.differences(sides)) for sides in _by_input(scores))
        return {"differences": np.array([*map(dict, each)], object)}

    def answers(self, scores: Array) -> Array:
        rows = [[side.above(self.floor).answer() for side in row] for row in _by_input(scores)]
        return np.array(rows, object).reshape(-1, len(scores)).T

    def confirms(self, scores: Array, listed: Sequence[Any]) -> bool:
        exact = replace(self, tolerance=0.02)
        sides = zip(_by_input(scores)[0], map(Detections.of_answer, listed), strict=True)
        return not any(map(exact.differences, sides))

    def as_answers(self, listed: Any) -> Array:
        return np.array(listed, object)

    def is_right(self, answers: Array, labels: Array) -> Array:
        """A share, and not just yes or no: the F1 score of each answer's boxes."""
        return np.asarray(np.vectorize(self._f1, [float])(answers, labels))

    def _f1(self, answer: Any, label: dict[str, Any]) -> float:
        if not isinstance(answer, dict):  # The model failed.
            return 0.0
        truth, given = Detections.of_answer(label), Detections.of_answer(answer)
        is_crowd, given = np.array(label["crowds"], bool), given.above(self.min_score)
        crowds = _followed(truth.boxes[is_crowd], given.geometry)
        hits = misses = 0
        for a, b, kind, *_ in self.pairs(truth._replace(boxes=truth.boxes[~is_crowd]), given):
            if a is None and b is not None:  # As in COCO, boxes inside a crowd do not count.
                misses += not (
                    overlaps(b[None], crowds[crowds[:, 5] == b[5]], crowds=True) > 0.5
                ).any()
            elif b is None or kind in KINDS[2:]:
                misses += 1 if b is None else 2
            else:
                hits += 2
        return hits / (hits + misses) if misses else 1.0

    def errors(self, answers: Array, labels: Array) -> Array:
        errors = 1 - self.is_right(answers, labels)
        return np.where(np.ptp(errors, axis=0) > 0, errors, np.inf)

    def answer_text(self, answer: Any, class_names: Sequence[str]) -> str:
        if not isinstance(answer, dict):
            return class_text(answer, class_names) if isinstance(answer, int) else "no answer"
        labels = Detections.of_answer(answer).above(self.min_score).boxes[:, 5].astype(int)
        texts = [f"{class_text(c, class_names)} ×{n}" for c, n in Counter(labels).most_common()]
        return (
            ", ".join(texts[:4] + ["…"] * (len(texts) > 4)).replace(" ×1,", ",").removesuffix(" ×1")
            or "no box"
        )

    def difference_text(self, answers: Sequence[Any]) -> str:
        sides = [Detections.of_answer(one) for one in answers if isinstance(one, dict)]
        return kinds_text(Counter(pair.kind for pair in self.differences(sides)))

    def _apart(self, first: Array, second: Array) -> Array:
        sides = zip(*np.broadcast_arrays(first, second), strict=True)
        return np.array([self.gap(np.stack(two)) for two in sides])


def kinds_text(counts: dict[str, int]) -> str:
    return ", ".join(f"{counts[kind]:,} {kind}" for kind in KINDS if counts.get(kind))


def _by_input(scores: Array) -> list[list[Detections]]:
    """A model that failed shows no boxes here. Claims deal with failures."""
    return [[*map(Detections.of_scores, rows)] for rows in _usable(scores).swapaxes(0, 1)]


def _usable(scores: Array) -> Array:
    blank = Detections(np.zeros((0, 6)), (1, 1)).scores()
    return np.where(np.isfinite(scores).all(axis=2, keepdims=True), scores, blank)
