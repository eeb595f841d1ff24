"""Takes up an incomplete run: checks that it is the same search, and restores its coverage."""

import json
from itertools import islice
from typing import Any

import numpy as np
from msgspec.structs import asdict

from ..core.errors import InputError, reading
from ..core.text import some_of
from ..judging.batch import UNREADABLE
from ..judging.tracker import Tracker
from ..search.problem import Problem
from ..search.schedule import Schedule
from . import layout
from .records import RunRecord
from .run import Run


def check_unchanged(
    run: Run, now: RunRecord, domain: dict[str, Any], hashes: dict[str, str]
) -> None:
    """Refuse to go on with other models, seeds or settings, and say which."""
    then = run.record
    with reading(run.folder, "a run folder", layout.DAMAGED):
        before = dict(layout.read_json(run.folder / layout.SEED_HASHES))
    changed = [
        f"model {old.name}"
        for old, new in zip(then.models, now.models, strict=False)
        if (old.hash, old.preprocess, old.output) != (new.hash, new.preprocess, new.output)
    ]
    if then.data.available != now.data.available:
        changed.append(f"the number of seeds in {now.data.source}")
    elif then.random_seed != now.random_seed:
        changed.append("the random seed")
    else:
        changed += [f"seed {name}" for name in before if before[name] != hashes.get(name)]
    settings = asdict(now.settings).items()
    changed += [f"the setting {key}" for key, own in settings if getattr(then.settings, key) != own]
    if not changed and run.domain != json.loads(json.dumps(domain)):
        changed.append("the constraint or the seeds' range")
    if changed:
        raise InputError(
            f"{run.folder} cannot be resumed, since {some_of(changed, 5)} changed. Restore what it "
            "started with, or start a new run."
        )


def restore_coverage(
    run: Run, problem: Problem, schedule: Schedule, done: set[int], tracker: Tracker
) -> None:
    searched = done - {row["visit"] for row in run.rows(UNREADABLE)}
    seeds = map(schedule.read, {schedule.position(task): task for task in searched}.values())
    findings = (run.load(finding.file) for finding in run)
    for inputs, add in ((seeds, tracker.add_seeds), (findings, tracker.add_findings)):
        while batch := list(islice(inputs, problem.batch_size)):
            add(tracker.measure(problem.models, np.stack(batch))[1])
