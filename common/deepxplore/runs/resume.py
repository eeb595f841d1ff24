"""Takes up an incomplete run: checks that it is the same search, and restores its coverage."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
from msgspec.structs import asdict

from ..core import reasons
from ..core.arrays import Array
from ..core.errors import InputError, log, reading
from ..core.text import plural, some_of
from ..core.tolerances import CLEAR_DIFFERENCE, HALF_PRECISION_ERROR
from ..judging.batch import ALREADY_DISAGREED, FOUND, NOT_FOUND, UNREADABLE
from ..judging.tracker import Tracker
from ..methods.base import Past
from ..readers.seeds import UnreadableSeedError
from ..search.problem import Problem
from ..search.schedule import Schedule
from ..spec.request import plain_data
from . import layout
from .answers import StoredAnswers
from .identity import same_model, same_part, same_values
from .records import RunRecord
from .run import Run

_PROBE_SEEDS = 4
_RETRACED_BATCHES = 4


def probe(problem: Problem, schedule: Schedule, tracker: Tracker) -> Array:
    """The models' scores on the run's first seeds. They show changes that no hash sees."""
    for seeds in schedule.seeds.select(schedule.order[:_PROBE_SEEDS]).batches(_PROBE_SEEDS):
        return np.stack([tracker.scores(*pair, seeds) for pair in enumerate(problem.models)])
    return np.zeros((len(problem.models), 0), np.float32)


def check_unchanged(
    run: Run,
    now: RunRecord,
    domain: dict[str, Any],
    hashes: dict[str, str],
    scores: Array,
) -> None:
    """Refuse to go on with other models, seeds or settings, and say which."""
    with reading(run.folder, "a run folder", layout.DAMAGED):
        changed = [*_changes(run, now, hashes)]
        domain = json.loads(json.dumps(domain))
        if not changed and not all(
            same_part(run.domain[key], domain[key]) for key in ("space", "constraint")
        ):
            changed = ["the constraint or the seeds' range"]
        if not changed:
            same = _same_scores(run, now, scores)
            changed = [f"model {name}" for at, name in enumerate(run.model_names) if not same[at]]
    if changed:
        raise InputError(
            f"{run.folder} cannot be resumed, since {some_of(changed, 5)} changed. Restore what it "
            "started with, or start a new run."
        )


def _changes(run: Run, now: RunRecord, hashes: dict[str, str]) -> Iterator[str]:
    then = run.record
    for old, new in zip(then.models, now.models, strict=False):
        if (
            same_model(new.hash, old) is False
            or (old.preprocess, old.output) != (new.preprocess, new.output)
            or not same_part(old.preprocessing or {}, plain_data(new.preprocessing or {}))
        ):
            yield f"model {old.name}"
    if then.data.available != now.data.available:
        yield f"the number of seeds in {now.data.source}"
    elif then.random_seed != now.random_seed:
        yield "the random seed"
    else:
        before = run.seed_hashes
        yield from (f"seed {name}" for name in before if before[name] != hashes.get(name))
    for key, value in asdict(now.settings).items():
        recorded = getattr(then.settings, key)
        if isinstance(value, dict) and not same_part(recorded, value):
            names = [name for name in recorded if value.get(name, recorded[name]) != recorded[name]]
            yield f"the setting {key} ({some_of(names, 3)})"
        elif not isinstance(value, dict) and recorded != value:
            yield f"the setting {key}"


def _same_scores(run: Run, now: RunRecord, scores: Array) -> list[bool]:
    with reading(run.folder / layout.PROBE, "an array", layout.DAMAGED):
        before = np.load(run.folder / layout.PROBE)
    moved = run.record.machine["device"] != now.machine["device"]
    error = HALF_PRECISION_ERROR if moved else CLEAR_DIFFERENCE
    return [same_values(*pair, error=error) for pair in zip(scores, before, strict=True)]


def visits_to_repeat(run: Run) -> set[int]:
    """What stopped the run, such as a full disk, may also have made a model fail."""
    rows = chain(run.rows(NOT_FOUND), run.rows(ALREADY_DISAGREED))
    failed = (row for row in rows if row.get("failed") or row.get("reason") == reasons.MODEL_FAILED)
    return {row["visit"] for row in failed} | _damaged_visits(run)


def can_retrace(problem: Problem, done: set[int]) -> bool:
    """Whether to search from the start again, and so end exactly as an unbroken run does.

    Seeds in a batch share their random numbers, so going on from the middle draws others. In a
    long run that evens out, and in a short one it costs little to avoid.
    """
    short = 0 < len(done) <= _RETRACED_BATCHES * problem.batch_size
    return short and not problem.method.keeps_a_suite


def _damaged_visits(run: Run) -> set[int]:
    """The tasks whose files were listed but did not reach the disk, as after a power cut."""
    damaged = set()
    for row in chain(run.rows(FOUND), run.rows(ALREADY_DISAGREED)):
        try:
            for name, item in row.items():
                if name in ("file", "seed_file", "twin_file"):
                    run.load(item)
                elif isinstance(item, StoredAnswers):
                    item.load()
        except InputError:
            damaged.add(row["visit"])
    if damaged:
        log.warning("Searching %s again, whose files are damaged.", plural(len(damaged), "seed"))
    return damaged


def past_of(schedule: Schedule, earlier: Run | None) -> Past:
    def seeds() -> Iterator[tuple[int, Any, Array]]:
        for task in range(0, len(schedule), schedule.searches_per_seed):
            try:
                yield task, schedule.name(task), schedule.read(task)
            except UnreadableSeedError as error:
                log.warning("Left out: %s", error)

    if earlier is None:
        return Past(seeds(), iter(()), iter(()))
    findings = ((row, earlier.load(row["file"])) for row in earlier.rows(FOUND))
    return Past(seeds(), findings, earlier.rows(NOT_FOUND))


def restore_coverage(
    run: Run, problem: Problem, schedule: Schedule, done: set[int], tracker: Tracker
) -> None:
    searched = done - {row["visit"] for row in run.rows(UNREADABLE)}
    seeds = map(schedule.read, {schedule.position(task): task for task in searched}.values())
    findings = (run.load(finding.file) for finding in run)
    for inputs, add in ((seeds, tracker.add_seeds), (findings, tracker.add_findings)):
        while batch := list(islice(inputs, problem.batch_size)):
            add(tracker.measure(problem.models, np.stack(batch))[1])
