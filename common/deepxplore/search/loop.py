"""The one search loop: step many seeds at once, drop the finished ones, and refill."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from ..core import reasons
from ..core.arrays import Array, Generator
from ..core.ledger import phase
from ..judging.batch import NOT_FOUND, UNREADABLE, Batch, Outcome, join
from ..judging.grid import survey
from ..judging.tracker import Tracker
from ..methods.base import GO_ON, PROPOSE, Past
from ..readers.seeds import UnreadableSeedError
from .problem import Problem

Read = Callable[[int], Array]
"""Gives the seed of a task."""

_BATCHES_OF_HELD_MISSES = 2


def read_seeds(tasks: Iterable[int], read: Read) -> tuple[dict[int, Array], list[Outcome]]:
    """The seeds of these tasks, and the outcomes of those that cannot be read."""
    seeds, outcomes = {}, []
    for task in tasks:
        try:
            seeds[task] = read(task)
        except UnreadableSeedError as error:
            outcomes.append(Outcome(task, UNREADABLE, {"reason": str(error)}))
    return seeds, outcomes


class Search:
    """Iterate over it for outcomes, a list per turn of the loop.

    Only a batch of seeds and a batch of proposals are held, however long the run. `tasks` may
    grow, and a new iteration goes on where the last one stopped.
    """

    def __init__(
        self, problem: Problem, tasks: Sequence[int], read: Read, tracker: Tracker, rng: Generator
    ) -> None:
        self._problem = problem
        self._tasks = tasks
        self._read = read
        self._tracker = tracker
        self._gate = problem.gate()
        self._stepper = problem.method.start(self._gate, tracker, rng)
        self._taken = 0
        self._active: Batch[Any] | None = None
        self._proposed: list[Batch[Any]] = []
        self._held_misses: list[Outcome] = []
        self._surveyed: dict[int, dict[str, Any]] = {}

    def take_up(self, past: Past, time_limit: float | None) -> Self:
        self._stepper.take_up(past, time_limit)
        return self

    @property
    def under_way(self) -> Array:
        """For each seed under way, the share of its iterations that it has used."""
        used = self._active.iterations if self._active else np.zeros(0)
        return np.append(used / self._problem.method.iterations, np.ones(len(self._held_misses)))

    @property
    def done_share(self) -> float:
        return self._stepper.done_share

    @property
    def backlog(self) -> int:
        """How many tasks have not begun."""
        return len(self._tasks) - self._taken

    def __iter__(self) -> Iterator[list[Outcome]]:
        while self._active or self.backlog:
            half = (self._problem.batch_size + 1) // 2
            outcomes = self._refill() if len(self._active or ()) < half else []
            if self._active:
                outcomes += self._step(self._active)
            # Shrinking takes many passes, so it waits for a fuller batch.
            waiting = sum(map(len, self._proposed))
            full = waiting >= (half if self._problem.shrink else half // 4)
            overdue = len(self._held_misses) >= _BATCHES_OF_HELD_MISSES * self._problem.batch_size
            if full or overdue or not self._active:
                outcomes += self._judge()
            yield self._completed(outcomes)

    def stop(self, reason: str | None) -> list[Outcome]:
        """Judge what was proposed. With a reason, also close the seeds under way."""
        outcomes = self._judge()
        if self._active and reason:
            rows = range(len(self._active))
            outcomes += [self._gate.miss(self._active, row, reason) for row in rows]
        return self._completed(outcomes)

    def _completed(self, outcomes: list[Outcome]) -> list[Outcome]:
        self._stepper.learn(outcomes)
        for outcome in outcomes:
            if grid := self._surveyed.pop(outcome.task, None):
                outcome.facts["grid"] = grid
        return self._released(outcomes)

    def _released(self, outcomes: list[Outcome]) -> list[Outcome]:
        """Misses wait while proposals do, and then all go in the order of their tasks.

        If misses reached the disk first, a crash would leave just the lucky seeds to try again.
        """
        if self._proposed:
            self._held_misses += [outcome for outcome in outcomes if outcome.status == NOT_FOUND]
            return [outcome for outcome in outcomes if outcome.status != NOT_FOUND]
        outcomes, self._held_misses = self._held_misses + outcomes, []
        return sorted(outcomes, key=lambda outcome: outcome.task)

    @phase("screening")
    def _refill(self) -> list[Outcome]:
        room = self._problem.batch_size - len(self._active or ())
        if (
            chosen := self._stepper.begin(self._tasks[self._taken : self._taken + room])
        ) is not None:
            self._active, self._taken = chosen, self._taken + (len(chosen) or self.backlog)
            return []
        if (
            transforms := self._gate.transforms
        ):  # A turn stays short, although each seed brings its grid.
            room = min(room, -(-self._problem.batch_size // len(transforms.sides)))
        seeds, outcomes = read_seeds(self._tasks[self._taken : self._taken + room], self._read)
        self._taken += len(seeds) + len(outcomes)
        if not seeds:
            return outcomes
        tasks, inputs = list(seeds), np.stack(list(seeds.values()))
        scores, values = self._gate.measure(inputs, self._tracker, real=True)
        self._tracker.add_seeds(values)
        batch: Batch[Any] = Batch.start(np.array(tasks), inputs, scores)
        if transforms:
            grids = survey(self._gate, transforms, batch, self._problem.batch_size)
            self._surveyed.update(zip(tasks, grids, strict=True))
        batch, screened = self._gate.screen(
            batch, keep_shown=self._problem.method.searches_shown_seeds
        )
        if batch:
            with phase("search"):
                self._stepper.admit(batch)
            self._active = join([self._active, batch]) if self._active else batch
        return outcomes + screened

    def _step(self, batch: Batch[Any]) -> list[Outcome]:
        verdicts = self._stepper.step(batch)
        batch.iterations += self._stepper.moves_first
        spent = batch.iterations >= self._problem.method.iterations
        verdicts[(verdicts == GO_ON) & spent] = reasons.SPENT
        going, proposed = verdicts == GO_ON, verdicts == PROPOSE
        if proposed.any():
            self._proposed.append(batch[proposed])
        batch.iterations[going] += not self._stepper.moves_first
        if not going.all():
            self._active = batch[going]
        return [
            self._gate.miss(batch, row, verdicts[row]) for row in np.flatnonzero(~going & ~proposed)
        ]

    @phase("judging")
    def _judge(self) -> list[Outcome]:
        if not self._proposed:
            return []
        batch, self._proposed = join(self._proposed), []
        keeps = self._problem.method.counts_claims
        claimed = dict(zip(batch.tasks, batch.inputs, strict=True)) if keeps else {}
        if self._problem.shrink:
            with phase("search"):
                self._gate.shrink(batch, np.flatnonzero(~self._stepper.least(batch)))
        outcomes = self._gate.judge(batch, self._tracker)
        for outcome in outcomes if keeps else ():
            outcome.claimed = claimed[outcome.task]
            if outcome.finding is None:
                outcome.facts["reason"] = reasons.ONLY_CLAIMED
        return outcomes
