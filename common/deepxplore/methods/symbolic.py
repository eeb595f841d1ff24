"""Symbolic generation, after Aggarwal et al., ESEC/FSE 2019.

A decision tree is fitted to the model's answers near a row, and the conditions on that row's path
are negated one at a time. Each bounds one column, so intervals take the place of a solver.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ..constraints import Constraint, Records, TwinRecords
from ..core import reasons
from ..core.arrays import Array, Generator, any_in_row, differs
from ..core.errors import InputError, check_number
from ..judging.batch import Batch, Rows
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from .base import GO_ON, Method, Stepper

_LEAST_CONFIDENCE = 0.3
_GLOBAL, _LOCAL = 10, 1
"""Priorities, the lowest first, to which the paths' mean confidence is added or subtracted."""


@dataclass(frozen=True)
class Symbolic(Method):
    """For `fairness`. Seeds that are already discriminated get the local phase, and others the
    global.

    Attributes:
        samples: How many neighbours each tree is fitted to.
    """

    samples: int = 100
    iterations: int = field(default=20, kw_only=True)
    name = "symbolic"
    shrinks = False
    searches_shown_seeds = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("samples", self.samples, least=10)

    def check_constraint(self, constraint: Constraint) -> None:
        if not isinstance(constraint, TwinRecords):
            raise InputError("The symbolic method is for `deepxplore fairness`. Choose another.")

    def start(self, gate: Gate, tracker: Tracker, rng: Generator) -> Stepper[Any]:
        assert isinstance(gate.constraint, Records)
        return _Negator(self.samples, gate.constraint, gate, tracker, rng)


class _Condition(NamedTuple):
    column: int
    threshold: float
    above: bool
    confidence: float

    def negated(self) -> "_Condition":
        return self._replace(above=not self.above, confidence=1 - self.confidence)


class _Queue:
    """One seed's rows to try, and those that have been tried but have no tree yet."""

    def __init__(self, seed: Array, local: bool) -> None:
        self.local, self.unexplored = local, [seed]
        self.waiting: list[tuple[float, int, Array]] = []
        self._seen, self._order = {seed.tobytes()}, count()

    def offer(self, priority: float, row: Array) -> None:
        if row.tobytes() not in self._seen:
            self._seen.add(row.tobytes())
            heapq.heappush(self.waiting, (priority, next(self._order), row))


@dataclass
class _Queues(Rows):
    queue: Array


class _Negator(Stepper[_Queues]):
    moves_first = True

    def __init__(
        self, samples: int, records: Records, gate: Gate, tracker: Tracker, rng: Generator
    ) -> None:
        super().__init__(gate, tracker, rng)
        self._samples, self._records = samples, records
        self._values = [np.unique(column[~np.isnan(column)]) for column in records.donors.T]
        self._protected = records.held_columns

    def admit(self, batch: Batch[_Queues]) -> None:
        queues = map(_Queue, batch.seeds, self.claim.shown_by_seeds(batch))
        batch.state = _Queues(np.array([*queues], object))

    def step(self, batch: Batch[_Queues]) -> Array:
        queues = batch.state.queue
        if empty := [
            row for row, queue in enumerate(queues) if not queue.waiting and queue.unexplored
        ]:
            self._explore(batch.seeds[empty], queues[empty])
        verdicts = np.array(
            [GO_ON if queue.unexplored else reasons.OUT_OF_REACH for queue in queues], object
        )
        if len(rows := np.flatnonzero([bool(queue.waiting) for queue in queues])):
            for row in rows:
                batch.inputs[row] = heapq.heappop(queues[row].waiting)[2]
                queues[row].unexplored.append(batch.inputs[row].copy())
            verdicts[rows] = self.look(batch[rows])[1]
        return verdicts

    def _explore(self, seeds: Array, queues: Array) -> None:
        rows, donors = np.stack([queue.unexplored.pop(0) for queue in queues]), self._records.donors
        lent = donors[self.rng.integers(len(donors), size=(len(rows), self._samples))]
        near = np.where(self.rng.random(lent.shape) < 0.5, lent, rows[:, None])
        scores = self.claim.plain_scores(near.reshape(-1, rows.shape[1]))
        answers = np.nan_to_num(self.oracle.answers(scores)[0]).reshape(*near.shape[:2], -1)
        offers = [
            (at, *offer)
            for at, row in enumerate(rows)
            for offer in self._negations(row, _path(near[at], answers[at], row), queues[at].local)
        ]
        if offers:
            owners, priorities, solved = map(np.array, zip(*offers, strict=True))
            solved = self._possible(seeds[owners], rows[owners], solved)
            for at in np.flatnonzero(any_in_row(differs(solved, rows[owners]))):
                queues[owners[at]].offer(priorities[at], solved[at])

    def _possible(self, seeds: Array, rows: Array, solved: Array) -> Array:
        """Where other columns must move too, a real row with the solved value lends them."""
        donors, columns = self._records.donors, differs(solved, rows).argmax(axis=1)
        if len(broken := np.flatnonzero(~self._records.allows(seeds, solved))):
            lenders = [
                (donors[:, columns[at]] == solved[at, columns[at]]).argmax() for at in broken
            ]
            swap = donors[lenders], columns[broken]
            solved[broken] = self._records.borrow(seeds[broken], rows[broken], *swap, self.rng)
        return solved

    def _negations(self, row: Array, path: list[_Condition], local: bool) -> Iterator[Any]:
        for at, one in enumerate(path):
            if one.column in self._protected:
                continue
            if not local and one.confidence < _LEAST_CONFIDENCE:
                return
            conditions = [*path[:at], one.negated(), *(path[at + 1 :] if local else ())]
            values, confidence = (
                self._values[one.column],
                np.mean([c.confidence for c in conditions]),
            )
            for condition in (c for c in conditions if c.column == one.column):
                values = values[(values > condition.threshold) == condition.above]
            if len(values):
                solved = row.copy()
                solved[one.column] = values[
                    np.nan_to_num(np.abs(values - row[one.column])).argmin()
                ]
                yield _LOCAL + confidence if local else _GLOBAL - confidence, solved


def _path(near: Array, answers: Array, row: Array) -> list[_Condition]:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    kind = DecisionTreeRegressor if answers.dtype.kind == "f" else DecisionTreeClassifier
    tree, node, path = kind(random_state=0).fit(near, answers).tree_, 0, []
    while tree.children_left[node] >= 0:
        column, threshold = int(tree.feature[node]), float(tree.threshold[node])
        above = bool(row[column] > threshold)
        child = (tree.children_right if above else tree.children_left)[node]
        confidence = tree.n_node_samples[child] / tree.n_node_samples[node]
        path.append(_Condition(column, threshold, above, confidence))
        node = child
    return path
