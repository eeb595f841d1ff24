"""Runs a search until its seeds, its time or its reason to go on run out."""

import math
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Protocol

from ..core import reasons, stopping
from ..core.arrays import Array
from ..core.errors import log
from ..judging.batch import FOUND, Outcome
from ..judging.tracker import Tracker


class Searching(Protocol):
    @property
    def under_way(self) -> Array: ...

    @property
    def done_share(self) -> float: ...

    def __iter__(self) -> Iterator[list[Outcome]]: ...

    def stop(self, reason: str | None) -> list[Outcome]: ...


class Recording(Protocol):
    counts: Counter[str]

    def record(self, outcomes: Sequence[Outcome]) -> None: ...


def drive(
    search: Searching,
    journal: Recording,
    tracker: Tracker,
    tasks: int,
    coverage_goal: float | None,
    time_limit: float | None,
    *,
    progress: bool,
    counts_findings: bool,
) -> str | None:
    """Record outcomes until all `tasks` are done. Returns why it stopped sooner, if it did."""
    from tqdm import tqdm

    deadline = time.monotonic() + (time_limit or math.inf)
    bar = tqdm(
        total=tasks,
        initial=journal.counts.total(),
        bar_format="{percentage:3.0f}%|{bar}| {elapsed}, about {remaining} left{postfix}",
        miniters=0,
        smoothing=0,
        leave=False,
        disable=not (progress and sys.stderr.isatty()),  # A log file would keep every refresh.
    )
    grace = max(stopping.GRACE_SECONDS, (time_limit or 0) / 10)
    # Listed findings may meet the goal, although the rest of their batch never reached the disk.
    may_stop = not journal.counts[FOUND]
    try:
        with stopping.at_most(time_limit and time_limit + grace):
            for steps, outcomes in enumerate(search, 1):
                journal.record(outcomes)
                done, found = journal.counts.total(), journal.counts[FOUND]
                text = f"step {steps:,}, {done:,} of {tasks:,} seeds, {found:,} found"
                if not counts_findings:
                    text = f"{done:,} of {tasks:,} probes"
                if share := search.done_share:
                    text = f"{done:,} attempts, {found:,} found"
                bar.set_postfix_str(text, refresh=False)
                position = max(done + float(search.under_way.sum()), share * tasks)
                bar.update(max(0, min(position, tasks) - bar.n))
                may_stop = may_stop or any(outcome.status == FOUND for outcome in outcomes)
                if coverage_goal and may_stop and tracker.reached(coverage_goal):
                    journal.record(search.stop(reasons.GOAL_REACHED))
                    return reasons.GOAL_REACHED
                if time.monotonic() > deadline:
                    journal.record(search.stop(None))  # The seeds under way are left to `resume`.
                    return reasons.TIME_LIMIT if journal.counts.total() < tasks else None
    except stopping.Overdue:
        log.warning(
            "A step was given up %g s past the time limit: a model hangs or is slow.", grace
        )
        return reasons.TIME_LIMIT
    except KeyboardInterrupt:
        return reasons.INTERRUPTED
    finally:
        bar.close()
    return None
