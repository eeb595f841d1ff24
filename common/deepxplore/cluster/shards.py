"""Deals seeds out to a pool of workers, and gathers their outcomes and coverage."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence

import numpy as np

from ..core.errors import InputError
from ..judging.batch import Outcome
from ..judging.tracker import Tracker
from ..search.loop import Read, read_seeds
from ..search.problem import Problem
from .pool import Member, Pool

_MOST_LOSSES = 5


class ShardedSearch:
    """Stands in for `Search`. A task is with one worker at a time, so it ends exactly once."""

    under_way, done_share = np.zeros(0), 0.0
    """Workers do not report their steps."""

    def __init__(
        self, problem: Problem, tasks: Sequence[int], read: Read, tracker: Tracker, pool: Pool
    ) -> None:
        self._models = problem.models
        self._waiting = deque(tasks)
        self._read = read
        self._tracker = tracker
        self._pool = pool
        self._losses: Counter[int] = Counter()

    def __iter__(self) -> Iterator[list[Outcome]]:
        while self._waiting or any(member.tasks for member in self._pool.members):
            outcomes = [
                outcome for member in self._pool.answering() for outcome in self._gather(member)
            ]
            self._replace_the_dead()
            # Workers get their next shard first, and search while the outcomes are written.
            yield outcomes + self._deal()

    def stop(self, reason: str | None) -> list[Outcome]:
        outcomes = []
        for member in [member for member in self._pool.members if member.tasks]:
            if member.call is not None:
                outcomes += self._gather(member)
            if member in self._pool.members:
                member.call = member.actor.stop.remote(reason)
                outcomes += self._gather(member)
        return outcomes

    def _deal(self) -> list[Outcome]:
        outcomes = []
        for member in self._pool.members:
            if member.call is not None or member.room is None:
                continue
            # Shards shrink towards the end, so that the workers finish together.
            size = min(member.room, math.ceil(len(self._waiting) / self._pool.size))
            shard, unreadable = read_seeds(
                [self._waiting.popleft() for _ in range(size)], self._read
            )
            outcomes += unreadable
            member.tasks.update(shard)
            if member.tasks:
                guidance, more = self._tracker.guidance(), bool(self._waiting)
                member.call = member.actor.advance.remote(shard, guidance, more)
        return outcomes

    def _gather(self, member: Member) -> list[Outcome]:
        progress = self._pool.answer(member)
        if progress is None:
            self._waiting.extendleft(sorted(member.tasks, reverse=True))
            self._losses.update(member.tasks)
            return []
        for values in progress.seeds:
            self._tracker.add_seeds(values)
        for values in progress.findings:
            self._tracker.add_findings(values)
        for index, abandoned in progress.abandoned.items():
            self._tracker.abandoned[index] |= abandoned
        for model, calls in zip(self._models, progress.calls, strict=True):
            model.batching.calls += calls
        member.tasks.difference_update(outcome.task for outcome in progress.outcomes)
        return progress.outcomes

    def _replace_the_dead(self) -> None:
        """Seeds that see a second worker die suggest a lack of memory, so the batch is halved."""
        if len(self._pool.members) == self._pool.size:
            return
        losses = max(self._losses.values(), default=1)
        if losses >= _MOST_LOSSES:
            raise InputError(
                f"Workers died {losses} times on the same seeds. What is listed is safe: free "
                "some memory, then run `deepxplore resume` with fewer --workers."
            )
        self._pool.fill(halvings=losses - 1)
