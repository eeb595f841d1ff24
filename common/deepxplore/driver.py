"""Drives a search to its end, and keeps the run folder up to date."""

import shlex
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import reasons
from .batch import FOUND
from .errors import InputError
from .problem import Problem
from .runs import layout
from .runs.record import describe_domain
from .runs.resume import check_unchanged, restore_coverage
from .runs.run import Run
from .runs.writer import Writer, public_counts
from .schedule import Schedule
from .search import Search
from .tracker import Tracker

_INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Limits:
    """When to stop before the seeds run out."""

    coverage_goal: float | None = None

    def __post_init__(self) -> None:
        if self.coverage_goal is not None and not 0 < self.coverage_goal <= 1:
            raise InputError(
                f"The coverage goal must be a fraction above 0 and at most 1, such as 0.9, not "
                f"{self.coverage_goal!r}."
            )


def _progress_bar(total: int, shown: bool) -> Any:
    from tqdm import tqdm

    interval = 0.1 if sys.stderr.isatty() else 10  # A log file keeps every refresh.
    return tqdm(total=total, unit="seed", leave=False, disable=not shown, mininterval=interval)


def drive(
    problem: Problem,
    schedule: Schedule,
    info: dict[str, Any],
    out: Path | None,
    limits: Limits,
    *,
    resume: bool,
    progress: bool,
    began: float,
) -> Run:
    tracker, domain = problem.new_tracker(), describe_domain(problem, schedule)
    if limits.coverage_goal and not any(c.covered.size for c in tracker.findings.values()):
        raise InputError("No coverage is measured as a fraction here. Drop the coverage goal.")
    folder = layout.make_folder(out)
    calls_before = sum(model.calls for model in problem.models)
    with Writer(folder, problem.constraint.space, schedule.name) as writer:
        if resume:
            earlier = Run(folder)
            check_unchanged(earlier, info, domain, schedule)
            done, info = writer.open_journals(), earlier.info
            restore_coverage(earlier, problem, schedule, done, tracker)
        else:
            layout.check_new_folder(folder)
            done = writer.open_journals()
            layout.write_json(folder / layout.DOMAIN, domain)
            layout.write_json(folder / layout.SEED_HASHES, schedule.digests())
            layout.write_json(folder / layout.INFO, info, indent=2)

        visits = (
            [visit for visit in range(len(schedule)) if visit not in done]
            if done
            else range(len(schedule))
        )
        rng = np.random.default_rng([info["random_seed"], 1, len(done)])
        search = Search(problem, visits, schedule.read, tracker, rng)
        try:
            with _progress_bar(len(visits), progress) as bar:
                info["stopped"] = _run(search, writer, tracker, limits, bar)
        except KeyboardInterrupt:
            info["stopped"] = _INTERRUPTED

        info["complete"] = info["stopped"] != _INTERRUPTED
        info["coverage"], uncovered = tracker.report(problem.models)
        info["counts"] = public_counts(writer.counts)
        info["model_calls"] += sum(model.calls for model in problem.models) - calls_before
        elapsed = time.perf_counter() - began
        info["seconds"] = {
            name: round(so_far + elapsed, 3) for name, so_far in info["seconds"].items()
        }
        layout.write_json(folder / layout.UNCOVERED, uncovered)
        layout.write_json(folder / layout.INFO, info, indent=2)
    if not info["complete"]:
        raise KeyboardInterrupt(f"`deepxplore resume {shlex.quote(str(folder))}` finishes the run.")
    return Run(folder)


def _run(search: Search, writer: Writer, tracker: Tracker, limits: Limits, bar: Any) -> str | None:
    """Record outcomes until the seeds run out. Returns why it stopped sooner, if it did."""
    for outcomes in search:
        writer.record(outcomes)
        bar.set_postfix(found=writer.counts[FOUND], refresh=False)
        bar.update(len(outcomes))
        if limits.coverage_goal and tracker.reached(limits.coverage_goal):
            writer.record(search.stop(reasons.GOAL_REACHED))
            return reasons.GOAL_REACHED
    return None
