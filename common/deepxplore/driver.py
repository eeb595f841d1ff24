"""Drives a search to its end, and keeps the run folder up to date."""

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
from .runs.run import Run
from .runs.writer import Writer, public_counts
from .schedule import Schedule
from .search import Search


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
    progress: bool,
    began: float,
) -> Run:
    tracker = problem.new_tracker()
    if limits.coverage_goal and not any(c.covered.size for c in tracker.findings.values()):
        raise InputError("No coverage is measured as a fraction here. Drop the coverage goal.")
    folder = layout.make_folder(out)
    calls_before = sum(model.calls for model in problem.models)
    with Writer(folder, problem.constraint.space, schedule.name) as writer:
        layout.check_new_folder(folder)
        writer.open_journals()
        layout.write_json(folder / layout.DOMAIN, describe_domain(problem, schedule))
        layout.write_json(folder / layout.INFO, info, indent=2)

        rng = np.random.default_rng([info["random_seed"], 1])
        search = Search(problem, range(len(schedule)), schedule.read, tracker, rng)
        with _progress_bar(len(schedule), progress) as bar:
            for outcomes in search:
                writer.record(outcomes)
                bar.set_postfix(found=writer.counts[FOUND], refresh=False)
                bar.update(len(outcomes))
                if limits.coverage_goal and tracker.reached(limits.coverage_goal):
                    writer.record(search.stop(reasons.GOAL_REACHED))
                    info["stopped"] = reasons.GOAL_REACHED
                    break

        info["coverage"], uncovered = tracker.report(problem.models)
        info["counts"], info["complete"] = public_counts(writer.counts), True
        info["model_calls"] += sum(model.calls for model in problem.models) - calls_before
        elapsed = time.perf_counter() - began
        info["seconds"] = {
            name: round(so_far + elapsed, 3) for name, so_far in info["seconds"].items()
        }
        layout.write_json(folder / layout.UNCOVERED, uncovered)
        layout.write_json(folder / layout.INFO, info, indent=2)
    return Run(folder)
