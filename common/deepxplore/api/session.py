"""Drives a search to its end, and keeps the run folder up to date."""

import shlex
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..cluster.pool import open_pool
from ..cluster.shards import ShardedSearch
from ..core import reasons
from ..core.devices import Hardware
from ..core.errors import InputError, check_number
from ..judging.batch import FOUND
from ..judging.tracker import Tracker
from ..runs import layout
from ..runs.record import describe_domain
from ..runs.resume import check_unchanged, restore_coverage
from ..runs.run import Run
from ..runs.writer import Writer, public_counts
from ..search.loop import Search
from ..search.problem import Problem
from ..search.schedule import Schedule


@dataclass(frozen=True)
class Limits:
    """When to stop before the seeds run out."""

    coverage_goal: float | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        if self.coverage_goal is not None and not 0 < self.coverage_goal <= 1:
            raise InputError(
                f"The coverage goal must be a fraction above 0 and at most 1, such as 0.9, not "
                f"{self.coverage_goal!r}."
            )
        if self.seconds is not None:
            check_number("time_limit", self.seconds, strict=True)


def _progress_bar(total: int, done: int, shown: bool) -> Any:
    from tqdm import tqdm

    interval = 0.1 if sys.stderr.isatty() else 10  # A log file keeps every refresh.
    return tqdm(
        total=total, initial=done, unit="seed", leave=False, disable=not shown, mininterval=interval
    )


def drive(
    problem: Problem,
    schedule: Schedule,
    info: dict[str, Any],
    out: Path | None,
    limits: Limits,
    hardware: Hardware,
    *,
    resume: bool,
    progress: bool,
    began: float,
) -> Run:
    tracker = problem.new_tracker()
    if limits.coverage_goal and not any(c.covered.size for c in tracker.findings.values()):
        raise InputError("No coverage is measured as a fraction here. Drop the coverage goal.")
    calls_before = sum(model.calls for model in problem.models)
    with ExitStack() as stack:
        pool = None
        if hardware.uses_ray:
            sample, seed = schedule.seeds.sample(), info["random_seed"]
            pool = stack.enter_context(open_pool(problem, sample, hardware, seed))
            info["machine"].update(device=pool.device, workers=pool.size)
        hashes, folder = schedule.digests(), layout.make_folder(out)
        writer = stack.enter_context(Writer(folder, problem.constraint.space, schedule))
        domain = describe_domain(problem, schedule)
        if resume and layout.has_begun(folder):
            earlier = Run(folder)
            check_unchanged(earlier, info, domain, hashes)
            done, info = writer.reopen(), earlier.info
            restore_coverage(earlier, problem, schedule, done, tracker)
        else:
            if not resume:
                layout.check_new_folder(folder)
            done = set()
            writer.begin(info, domain, hashes)

        everything = range(len(schedule))
        visits = [visit for visit in everything if visit not in done] if done else everything
        rng = np.random.default_rng([info["random_seed"], 1, len(done)])
        search = (
            ShardedSearch(problem, visits, schedule.read, tracker, pool)
            if pool
            else Search(problem, visits, schedule.read, tracker, rng)
        )
        try:
            with _progress_bar(len(schedule), len(done), progress) as bar:
                info["stopped"] = _run(search, writer, tracker, limits, bar)
        except KeyboardInterrupt:
            info["stopped"] = reasons.INTERRUPTED
        if writer.counts.total() == len(schedule) and info["stopped"] == reasons.TIME_LIMIT:
            info["stopped"] = None

        info["complete"] = info["stopped"] not in (reasons.INTERRUPTED, reasons.TIME_LIMIT)
        info["coverage"], uncovered = tracker.report(problem.models)
        info["counts"] = public_counts(writer.counts)
        info["model_calls"] += sum(model.calls for model in problem.models) - calls_before
        elapsed = time.perf_counter() - began
        for name in ("search", "total"):
            info["seconds"][name] = round(info["seconds"][name] + elapsed, 3)
        layout.write_json(folder / layout.UNCOVERED, uncovered)
        layout.write_json(folder / layout.INFO, info, indent=2)
    if info["stopped"] == reasons.INTERRUPTED:
        raise KeyboardInterrupt(f"`deepxplore resume {shlex.quote(str(folder))}` finishes the run.")
    return Run(folder)


def _run(
    search: Search | ShardedSearch, writer: Writer, tracker: Tracker, limits: Limits, bar: Any
) -> str | None:
    """Record outcomes until the seeds run out. Returns why it stopped sooner, if it did."""
    deadline = time.monotonic() + (limits.seconds or np.inf)
    for outcomes in search:
        writer.record(outcomes)
        bar.set_postfix(found=writer.counts[FOUND], refresh=False)
        bar.update(len(outcomes))
        if limits.coverage_goal and tracker.reached(limits.coverage_goal):
            writer.record(search.stop(reasons.GOAL_REACHED))
            return reasons.GOAL_REACHED
        if time.monotonic() > deadline:
            writer.record(search.stop(None))  # The seeds under way are left to `resume`.
            return reasons.TIME_LIMIT
    return None
