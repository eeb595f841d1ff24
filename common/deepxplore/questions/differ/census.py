"""Every real row of a table, put to the claim: how many show it, in which direction, and where."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct

from ...core.arrays import Array, any_in_row
from ...judging.claims import Claim
from ...judging.gate import plain
from ...judging.truth import interval, outcomes_of
from ...readers.seeds import Seeds
from ...runs.run import Run
from ...spaces import Space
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


class RealRows(Struct, frozen=True):
    """The rate leaves out the `unjudged` rows, on which the models fail. With labels, `outcomes`
    says how many differing rows have each.
    """

    rows: int
    differing: int
    unjudged: int
    interval: tuple[float, float]
    directions: list[Direction]
    outcomes: dict[str, int] = {}

    @property
    def rate(self) -> float:
        return self.differing / max(self.rows - self.unjudged, 1)


def real_rows(run: Run) -> RealRows | None:
    return run.evidence("real_rows", RealRows)


def segments(run: Run) -> list[Segment]:
    return run.evidence("segments", list[Segment]) or []


@dataclass(frozen=True)
class Census:
    """`answers` is [models, rows], if each answer is one number."""

    claim: Claim
    seeds: Seeds
    rows: Array
    differing: Array
    failed: Array
    answers: Array

    @property
    def space(self) -> Space:
        return self.seeds.space

    def real_rows(self) -> RealRows:
        count, judged = int(self.differing.sum()), int((~self.failed).sum())
        bounds = interval(count, judged) if judged else (0.0, 1.0)
        return RealRows(len(self.rows), count, len(self.rows) - judged, bounds, self.directions())

    def segments(self) -> list[Segment]:
        judged = ~self.failed if self.failed.any() else slice(None)
        differing = self.differing[judged]
        if differing.all() or not differing.any() or self.space.size > _MOST_SEGMENTED_COLUMNS:
            return []
        places = np.arange(len(self.rows))[judged]
        return find_segments(
            self.space, self.rows[judged], differing, lambda at: self.example(int(places[at]))
        )

    def example(self, at: int) -> dict[str, Any]:
        """A row in full, with its twin if it has one, and the answers."""
        row = self.rows[[at]]
        twins = self.claim.twins(row, real=True)
        cells = map(self.space.form.row, row if twins is None else [*row, *twins])
        answers = self.claim.oracle.answers(self.claim.scores(row, real=True))[:, 0]
        place = {"seed": self.seeds.names[at], "line": self.seeds.line(at)}
        return place | {"cells": [*filter(None, cells)], "answers": plain(answers)}

    def outcomes(self, labels: Array) -> dict[str, int]:
        if not self.claim.scores_by_model:
            return {}
        rows = self.differing & ~np.isnan(labels)
        return Counter(outcomes_of(self.claim.oracle, self.answers[:, rows], labels[rows]).tolist())

    def directions(self, among: Array | bool = True) -> list[Direction]:
        """The commonest ways in which the answers change."""
        if len(self.answers) < 2:
            return []
        answers = self.answers[:, self.differing & among & ~np.isnan(self.answers).any(axis=0)]
        before = answers[0]
        after = np.take_along_axis(answers, np.abs(answers - before).argmax(axis=0)[None], 0)[0]
        ways: Counter[tuple[int | None, int | str]] = Counter()
        if self.claim.oracle.task == "classes":
            ways.update(zip(before.astype(int).tolist(), after.astype(int).tolist(), strict=True))
        else:
            ways.update((None, "higher" if rose else "lower") for rose in after > before)
        return [Direction(*way, count) for way, count in ways.most_common(_MOST_DIRECTIONS)]


def take_census(claim: Claim, seeds: Seeds) -> Census:
    size = seeds.space.size
    rows, step, pieces = np.empty((len(seeds), size)), max(1, _CELLS_AT_ONCE // size), []
    for start in range(0, len(seeds), step):
        rows[start : start + step] = batch = seeds.load(range(len(seeds))[start : start + step])
        pieces.append(_judged(claim, batch))
    columns = (np.concatenate(column, axis=-1) for column in zip(*pieces, strict=True))
    return Census(claim, seeds, rows, *columns)


def _judged(claim: Claim, rows: Array) -> tuple[Array, Array, Array]:
    """Which rows show the claim, which cannot be judged, and the answers if each is one number.

    No margin is asked for, so that the count is that of the models' own answers.
    """
    scores = claim.scores(rows, real=True)
    with np.errstate(all="ignore"):
        answers = claim.oracle.answers(scores)
        failures, failed = claim.failures(scores), claim.failed(scores)
        differing = claim.margin(scores, scores) > 0
    if claim.oracle.task in ("classes", "multilabel"):
        differing = any_in_row((answers != answers[0]).swapaxes(0, 1))
    single = np.where(failures, np.nan, answers) if answers.ndim == 2 else np.zeros((0, len(rows)))
    return (differing | claim.failed_alone(scores)) & ~failed, failed, single
