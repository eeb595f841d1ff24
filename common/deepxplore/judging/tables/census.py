"""Every real row of a table, put to the claim: how many show it, in which direction, and where."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from ...constraints import Constraint
from ...core.arrays import Array, any_in_row
from ...readers.seeds import Seeds
from ...spaces import Space
from ..claims import Claim
from ..robustness import Robustness, weigh
from ..soundness.outputs import interval
from ..truth import outcomes_of
from .segments import Segment, find_segments

_CELLS_AT_ONCE = 2**20
_MOST_SEGMENTED_COLUMNS = 1000
_MOST_DIRECTIONS = 6


class Direction(Struct, frozen=True):
    """From the first model's class to another's, or from a row's to its twin's. Values have no
    `before`, and are "higher" or "lower".
    """

    before: int | None
    after: int | str
    rows: int


class Group(Struct, frozen=True):
    """The rows with one value of a protected column."""

    column: str
    value: str
    rows: int
    differing: int
    directions: list[Direction]


class RealRows(Struct, frozen=True):
    """Attributes:
    unjudged: The rows on which the models fail. The rate is of the others.
    outcomes: With labels, how many differing rows have each.
    tied: For each protected column, those that are tied to it.
    """

    rows: int
    differing: int
    unjudged: int
    interval: tuple[float, float]
    directions: list[Direction]
    outcomes: dict[str, int] = {}
    groups: list[Group] = []
    tied: dict[str, list[str]] = {}

    @property
    def rate(self) -> float:
        return self.differing / max(self.rows - self.unjudged, 1)


class Census(NamedTuple):
    real_rows: RealRows
    segments: list[Segment]
    robustness: Robustness | None


def take_census(claim: Claim, constraint: Constraint, seeds: Seeds, labels: Array | None) -> Census:
    space, oracle = seeds.space, claim.oracle
    rows, step = np.empty((len(seeds), space.size)), max(1, _CELLS_AT_ONCE // space.size)
    pieces = []
    for start in range(0, len(seeds), step):
        rows[start : start + step] = own = seeds.load(range(start, min(start + step, len(seeds))))
        pieces.append(_judged(claim, own))
    differing, failed, answers = (np.concatenate(own, axis=-1) for own in zip(*pieces, strict=True))
    count, judged = int(differing.sum()), int((~failed).sum())
    more: dict[str, Any] = _protected_groups(constraint, space, rows, differing, answers, claim)
    robustness = None
    if labels is not None:
        known, answers_of_models = ~np.isnan(labels), answers[: len(claim.models)]
        right = oracle.is_right(answers_of_models[:, known], labels[known])
        robustness = weigh(right.T[..., None], (), None, labelled=True)
        if claim.scores_by_model:
            shown = differing & known
            more["outcomes"] = dict(
                Counter(outcomes_of(oracle, answers[:, shown], labels[shown]).tolist())
            )
    segments = []
    if 0 < count < judged and space.size <= _MOST_SEGMENTED_COLUMNS:
        segments = find_segments(space, rows[~failed] if failed.any() else rows, differing[~failed])
    bounds = interval(count, judged) if judged else (0.0, 1.0)
    directions = _directions(claim, answers[:, differing])
    return Census(
        RealRows(len(rows), count, len(rows) - judged, bounds, directions, **more),
        segments,
        robustness,
    )


def _judged(claim: Claim, rows: Array) -> tuple[Array, Array, Array]:
    """Which rows show the claim, which cannot be judged, and the answers if each is one number.

    No margin is asked for, so that the count is that of the models' own answers.
    """
    scores = claim.scores(rows, real=True)
    with np.errstate(all="ignore"):
        answers, failures, failed = (
            claim.oracle.answers(scores),
            claim.failures(scores),
            claim.failed(scores),
        )
        differing = claim.margin(scores, scores) > 0
    if claim.oracle.task in ("classes", "multilabel"):
        differing = any_in_row((answers != answers[0]).swapaxes(0, 1))
    single = np.where(failures, np.nan, answers) if answers.ndim == 2 else np.zeros((0, len(rows)))
    return (differing | claim.failed_alone(scores)) & ~failed, failed, single


def _directions(claim: Claim, answers: Array) -> list[Direction]:
    if len(answers) < 2:
        return []
    answers = answers[:, ~np.isnan(answers).any(axis=0)]
    before = answers[0]
    after = np.take_along_axis(answers, np.abs(answers - before).argmax(axis=0)[None], axis=0)[0]
    pairs: Any = zip(before.astype(int).tolist(), after.astype(int).tolist(), strict=True)
    if claim.oracle.task != "classes":
        pairs = ((None, "higher" if rose else "lower") for rose in after > before)
    return [Direction(*pair, count) for pair, count in Counter(pairs).most_common(_MOST_DIRECTIONS)]  # type: ignore[call-arg]


def _protected_groups(
    constraint: Any, space: Space, rows: Array, differing: Array, answers: Array, claim: Claim
) -> dict[str, Any]:
    if not constraint.protects:
        return {}
    groups, names, twins = [], space.feature_names, constraint.twins
    for column, values in zip(twins.columns, twins.values, strict=True):
        for value in values:
            own, text = rows[:, column] == value, space.column_types[column].text(value)
            directions = _directions(claim, answers[:, own & differing])
            groups.append(
                Group(names[column], text, int(own.sum()), int(differing[own].sum()), directions)
            )
    tied = {
        names[at]: [names[other] for other in twins.relations.tied_to(at, rows)]
        for at in twins.columns
    }
    return {"groups": groups, "tied": tied}
