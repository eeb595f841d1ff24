"""Takes up an incomplete run: checks that it is the same search, and restores its coverage."""

import json
from itertools import islice
from typing import Any

import numpy as np

from ..core.errors import InputError, reading
from ..judging.batch import UNREADABLE
from ..judging.tracker import Tracker
from ..search.problem import Problem
from ..search.schedule import Schedule
from . import layout
from .run import Run


def check_unchanged(
    run: Run, info: dict[str, Any], domain: dict[str, Any], now: dict[str, str]
) -> None:
    """Refuse to go on with other models, seeds or settings, and say which.

    `now` holds the hashes of the seeds at hand.
    """
    info, domain = json.loads(json.dumps([info, domain]))
    with reading(run.folder, "a run folder", layout.DAMAGED):
        before = dict(layout.read_json(run.folder / layout.SEED_HASHES))
        changed = [
            f"model {old['name']}"
            for old, new in zip(run.info["models"], info["models"], strict=False)
            if any(old[key] != new[key] for key in ("hash", "preprocess", "output"))
        ]
        if run.info["data"]["available"] != info["data"]["available"]:
            changed.append(f"the number of seeds in {info['data']['source']}")
        elif run.info["random_seed"] != info["random_seed"]:
            changed.append("the random seed")
        else:
            changed += [f"seed {name}" for name in before if before[name] != now.get(name)]
        changed += [
            f"the setting {key}"
            for key, value in info["settings"].items()
            if run.info["settings"][key] != value
        ]
        if not changed and run.domain != domain:
            changed.append("the constraint or the seeds' range")
    if changed:
        more = f" and {len(changed) - 5:,} more" if len(changed) > 5 else ""
        raise InputError(
            f"{run.folder} cannot be resumed, since {', '.join(changed[:5])}{more} changed. "
            "Restore what it started with, or start a new run."
        )


def restore_coverage(
    run: Run, problem: Problem, schedule: Schedule, done: set[int], tracker: Tracker
) -> None:
    searched = done - {row["visit"] for row in run.rows(UNREADABLE)}
    seeds = (schedule.read(visit) for visit in {schedule.position(v): v for v in searched}.values())
    findings = (run.load(finding.file) for finding in run)
    for inputs, add in ((seeds, tracker.add_seeds), (findings, tracker.add_findings)):
        while batch := list(islice(inputs, problem.batch_size)):
            add(tracker.measure(problem.models, np.stack(batch))[1])
