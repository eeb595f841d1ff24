"""Compares two detectors' final boxes, and looks inside them only if those differ."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.boxes import Detections
from ....core.text import plural
from ....judging.precision import average_precision
from ....judging.truth import interval
from ....models.adapters.detection.base import Detector
from ....oracles.detection import KINDS, Detection, kinds_text
from ....spaces.photo import as_row, pixels_of
from ....spec import Setup
from ..cost import cost_of_changes
from ..inside import Inside
from ..record import Shown, save_evidence
from ..verdict import BROKEN, LOSSY, ROUNDING, SAME, UNPROVEN, Verdict
from .inside import flattened_scores, get_the_same, look_inside
from .record import BoxRecord
from .suspects import Case, explain, nearest_suppression

# For faults that no seed wakes, such as a clipped activation: a factor on contrast, and an offset.
_TONES = {"more contrast": (3, 0), "brighter": (1, 48), "darker": (1, -48)}
_USUAL_SEEDS, _MOST_EXPLAINED, _SHOWN, _DISSECTED = 500, 50, 6, 4
_FLOAT_ERROR = 2e-3
"""Of a score, and of a corner as a share of the photograph's longer side."""
_NO_BOXES = (
    "The source finds no box with a score of {:g} or more. Give photographs of what it detects, or "
    "lower --min-score."
)
_UNEXPLAINED = (
    "Many boxes differ ({}). No usual fault explains that, and nothing shows that rounding does."
)


class _Look:
    """Both models on one input."""

    def __init__(self, setup: Setup, position: int, probe: str = "") -> None:
        self.setup, self.position, self.probe = setup, position, probe
        self.oracle: Detection = setup.problem.oracle  # type: ignore[assignment]
        row, models = self.row, setup.problem.models
        scores = np.stack([model.scores(row[None], alone=True) for model in models])
        self._compare(scores)
        copy: Any = models[1].loaded.adapter
        if copy.open_suppression and (self.differences or max(self.errors, default=0) > 0.02):
            photo, source = self.case.photo, self.sides[0]
            boxes = nearest_suppression(self._faint, copy, photo, source.boxes)
            self._compare(np.stack([scores[0], source._replace(boxes=boxes).scores()[None]]))

    def _compare(self, scores: Array) -> None:
        self.failed = np.asarray(~np.isfinite(scores).all(axis=(1, 2)))
        self.answers = np.where(self.failed, "nan", self.oracle.answers(scores)[:, 0]).tolist()
        self.sides = [] if self.failed.any() else [Detections.of_scores(x[0]) for x in scores]
        self.pairs: list[Any] = self.oracle.pairs(*self.sides) if self.sides else []
        self.differences = [pair for pair in self.pairs if pair.margin > 0]
        faint: list[Any] = self._faint.pairs(*self.sides) if self.sides else []
        units = [*[scores[0, 0, :2].max()] * 4, 1]
        self.errors = [float(abs((x[0] - x[1])[:5] / units).max()) for x in faint if x.overlap]

    @property
    def _faint(self) -> Detection:
        """Boxes that do not count still show whether the two compute the same."""
        return replace(self.oracle, min_score=min(self.oracle.min_score, 0.25))

    @property
    def row(self) -> Array:
        row = self.setup.schedule.seeds.load([self.position])[0]
        if self.probe:
            (factor, offset), pixels = _TONES[self.probe], pixels_of(row)
            changed = pixels.mean() + factor * (pixels - pixels.mean()) + offset
            return as_row(changed.clip(0, 255).round(), len(row))
        return row

    @property
    def case(self) -> Case:
        boxes = (side.above(self.oracle.floor).boxes for side in self.sides)
        return Case(pixels_of(self.row).astype(np.uint8), *boxes)

    @property
    def kept(self) -> int:
        """A box near the threshold that has no like partner is neither kept nor lost."""
        matched = (pair for pair in self.pairs if pair.overlap and pair.kind in KINDS[:2])
        return sum(
            x.margin <= 0 and x[0][4] >= self.oracle.min_score and x[0][5] == x[1][5]
            for x in matched
        )

    @property
    def badness(self) -> float:
        """How many boxes differ, plus the largest error among the others."""
        return len(self.differences) + max(self.errors, default=0) + 1e6 * self.failed[1]

    @property
    def is_off(self) -> bool:
        return bool(self.sides) and self.badness > _FLOAT_ERROR


def _failure(looks: list[_Look]) -> Verdict | None:
    if count := sum(look.failed[1] and not look.failed[0] for look in looks):
        inputs = plural(count, "input")
        return Verdict(
            BROKEN, f"The copy fails or gives NaN on {inputs} on which the source works."
        )
    if count := sum(look.failed[0] and not look.probe for look in looks):
        return Verdict(UNPROVEN, f"The source fails or gives NaN on {plural(count, 'seed')}.")
    return None


def _weigh(
    detectors: list[Detector], looks: list[_Look], oracle: Detection
) -> tuple[Verdict, Inside]:
    """Whether the copy was converted rightly, from the seeds and the probes."""
    off = sorted((look for look in looks if look.is_off), key=lambda look: -look.badness)
    if (failure := _failure(looks)) or not off:
        return failure or Verdict(SAME), Inside(None)
    # Rounding would change every score a little.
    matched: list[Any] = [pair for look in looks for pair in look.pairs if pair.overlap]
    drifts = [abs(pair.first[4] - pair.second[4]) for pair in matched]
    is_exact = len(drifts) > 2 and np.quantile(drifts, 0.75) < _FLOAT_ERROR / 200
    cases = [look.case for look in (off if is_exact else looks)[:_MOST_EXPLAINED] if look.sides]
    if slip := explain(oracle, detectors[0], detectors[1], cases, rounds=not is_exact):
        return Verdict(BROKEN, slip), Inside(None)
    seeds = [look.case.photo for look in looks[:_DISSECTED] if not look.probe]
    inside = look_inside(detectors, [look.case.photo for look in off[:_DISSECTED]], seeds)
    if inside.precision == "int8" and (slip := flattened_scores(detectors[1], cases)):
        return Verdict(BROKEN, slip), replace(inside, fault=None)
    if fault := inside.fault:
        where = "At this layer" if fault.layer else "At the first layer that departs,"
        return Verdict(BROKEN, f"{where} {fault.cause}."), inside
    kinds = kinds_text(Counter(pair.kind for look in off for pair in look.differences))
    is_float = inside.precision == "float32" and get_the_same(detectors, cases[0].photo)
    if (is_exact and kinds) or (is_float and not is_exact):
        what = f"differ ({kinds})" if kinds else f"are off by up to {off[0].badness:.1%}"
        why = "the other scores are equal to float error" if is_exact else "both are in float32"
        return Verdict(BROKEN, f"Some boxes {what}. That is no rounding, since {why}."), inside
    return Verdict(ROUNDING), inside


def _evidence(setup: Setup, folder: Path, looks: list[_Look]) -> Iterator[Shown]:
    seeds, worst = setup.schedule.seeds, sorted(looks, key=lambda look: -look.badness)
    worst = [look for look in worst if look.badness >= 1] or worst[:1]
    worst.sort(key=lambda look: bool(look.probe))
    for number, look in enumerate(worst[:_SHOWN]):
        file = save_evidence(folder, seeds.space, number, look.row)
        yield Shown(
            file, seeds.names[look.position], look.probe, look.answers, len(look.differences)
        )


def judge(setup: Setup, folder: Path, min_agreement: float, most: int | None) -> BoxRecord:
    seeds, models = setup.schedule.seeds, setup.problem.models
    oracle: Detection = setup.problem.oracle  # type: ignore[assignment]
    order = np.random.default_rng(setup.spec.random_seed).permutation(len(seeds)).tolist()
    chosen = sorted(order[: most or _USUAL_SEEDS])
    looks = [_Look(setup, at) for at in chosen if seeds.is_readable(at)]
    busiest = sorted(looks, key=lambda look: -len(look.pairs))[: 1 + len(looks) // 8]
    probes = [
        _Look(setup, x.position, tone) for x, tone in zip(busiest, [*_TONES] * 2, strict=False)
    ]
    detectors: list[Any] = [model.loaded.adapter for model in models]
    (verdict, cause), inside = _weigh(detectors, looks + probes, oracle)

    compared = [look for look in looks if look.sides]
    truths = [look.sides[0].above(oracle.min_score) for look in compared]
    kinds = Counter(pair.kind for look in compared for pair in look.differences)
    kept = int(sum(look.kept for look in compared))
    boxes = kept + kinds.total() - kinds["extra"]
    cost = cost_of_changes(kinds.total(), max(kept + kinds.total(), 1), 1 - min_agreement)
    if verdict in (SAME, ROUNDING) and not boxes:
        verdict, cause = UNPROVEN, _NO_BOXES.format(oracle.min_score)
    elif verdict == ROUNDING and cost.too_high and inside.precision not in (None, "float32"):
        verdict, cause = LOSSY, inside.rounding().cause if inside.rounding else None
    elif verdict == ROUNDING and cost.too_high:
        verdict = BROKEN if kept < kinds.total() else UNPROVEN
        cause = _UNEXPLAINED.format(kinds_text(kinds))
    needed = -(-cost.seeds_needed * len(looks) // max(boxes, 1)) * (verdict == ROUNDING)
    notes = [*setup.notes, inside.note]
    if len(looks) < len(chosen):
        notes.append(f"{plural(len(chosen) - len(looks), 'unreadable seed')} left out.")
    accuracy = None
    if setup.labels is not None:
        known = [x for x in looks if isinstance(setup.labels[x.position], dict)]
        labels = setup.labels[[look.position for look in known]]
        answers = oracle.as_answers([look.answers for look in known]).reshape(-1, 2).T
        accuracy = tuple(oracle.is_right(answers, labels).mean(axis=1).tolist()) if known else None
    return BoxRecord(
        verdict=verdict,
        passed=verdict in (SAME, ROUNDING) and not needed,
        layer=inside.fault.layer if inside.fault else None,
        cause=cause,
        agreement=kept / boxes if boxes else None,
        interval=interval(kept, boxes) if boxes else None,
        min_agreement=min_agreement,
        accuracy=accuracy,
        seeds=len(looks),
        seeds_needed=needed,
        probes=len(probes),
        precision=inside.precision,
        largest_gap=max((error for look in looks for error in look.errors), default=0),
        failures=sum(bool(look.failed[1]) for look in looks),
        layers=inside.layers,
        evidence=[*_evidence(setup, folder, looks + probes)],
        notes=[note for note in notes if note],
        boxes=boxes,
        differences=dict(kinds),
        map=average_precision([x.answer() for x in truths], [x.sides[1].boxes for x in compared]),
    )
