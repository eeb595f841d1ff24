"""Takes up an incomplete run: checks that it is the same search, and restores its coverage."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
from msgspec.structs import asdict

from ..core.arrays import Array
from ..core.errors import InputError, log, reading
from ..core.text import plural, some_of
from ..judging.batch import ALREADY_DISAGREED, FOUND, NOT_FOUND, UNREADABLE
from ..judging.tracker import Tracker
from ..methods.base import Past
from ..readers.seeds import UnreadableSeedError
from ..search.problem import Problem
from ..search.schedule import Schedule
from . import layout
from .answers import StoredAnswers
from .identity import FLOAT_ERROR, same_model, same_part, same_values
from .records import RunRecord
from .run import Run

_PROBE_SEEDS = 4
_COMPARED_LINES = 16
_ERROR_BETWEEN_DEVICES = 0.05  # A model may compute in half precision.


def probe(problem: Problem, schedule: Schedule) -> Array:
    """The models' scores on the run's first seeds. They show changes that no hash sees."""
    for seeds in schedule.seeds.select(schedule.order[:_PROBE_SEEDS]).batches(_PROBE_SEEDS):
        return np.stack([model.scores(seeds, alone=True) for model in problem.models])
    return np.zeros((len(problem.models), 0), np.float32)


def check_unchanged(
    run: Run,
    problem: Problem,
    now: RunRecord,
    domain: dict[str, Any],
    hashes: dict[str, str],
    scores: Array,
) -> None:
    """Refuse to go on with other models, seeds or settings, and say which."""
    with reading(run.folder, "a run folder", layout.DAMAGED):
        changed = [*_changes(run, problem, now, hashes)]
        domain = json.loads(json.dumps(domain))
        if not changed and not all(
            same_part(run.domain[key], domain[key]) for key in ("space", "constraint")
        ):
            changed = ["the constraint or the seeds' range"]
        if not changed:
            has_probe = run.record.format > 1
            same = _same_scores(run, now, scores) if has_probe else _same_answers(run, problem)
            changed = [f"model {name}" for at, name in enumerate(run.model_names) if not same[at]]
    if changed:
        raise InputError(
            f"{run.folder} cannot be resumed, since {some_of(changed, 5)} changed. Restore what it "
            "started with, or start a new run."
        )


def _changes(run: Run, problem: Problem, now: RunRecord, hashes: dict[str, str]) -> Iterator[str]:
    then = run.record
    for model, old, new in zip(problem.models, then.models, now.models, strict=False):
        if (
            same_model(model, old, then) is False
            or (old.preprocess, old.output) != (new.preprocess, new.output)
            or not same_part(old.preprocessing or {}, new.preprocessing or {})
        ):
            yield f"model {old.name}"
    if then.data.available != now.data.available:
        yield f"the number of seeds in {now.data.source}"
    elif then.random_seed != now.random_seed:
        yield "the random seed"
    else:
        before = run.seed_hashes
        yield from (f"seed {name}" for name in before if before[name] != hashes.get(name))
    for key, own in asdict(now.settings).items():
        if then.format == 1 and (key == "custom_criteria" or (key == "resize" and then.dataset)):
            # It did not record those, and a data set's own resizing has since been corrected.
            continue
        recorded = getattr(then.settings, key)
        if isinstance(own, dict) and not same_part(recorded, own):
            names = [name for name in recorded if own.get(name, recorded[name]) != recorded[name]]
            yield f"the setting {key} ({some_of(names, 3)})"
        elif not isinstance(own, dict) and recorded != own:
            yield f"the setting {key}"


def _same_scores(run: Run, now: RunRecord, scores: Array) -> list[bool]:
    with reading(run.folder / layout.PROBE, "an array", layout.DAMAGED):
        before = np.load(run.folder / layout.PROBE)
    moved = run.record.machine["device"] != now.machine["device"]
    error = _ERROR_BETWEEN_DEVICES if moved else FLOAT_ERROR
    return [same_values(*pair, error=error) for pair in zip(scores, before, strict=True)]


def _same_answers(run: Run, problem: Problem) -> list[bool]:
    """Format 1 has no probe, so models whose hash cannot tell must repeat the listed answers."""
    pairs = zip(problem.models, run.record.models, strict=True)
    known = [bool(same_model(*pair, run.record)) for pair in pairs]
    same, compared = [True] * len(known), False
    rows = chain(run.rows(FOUND), run.rows(ALREADY_DISAGREED))
    for row in islice(rows, 0 if all(known) else _COMPARED_LINES):
        with suppress(InputError):  # A damaged file's seed is searched again.
            saved = run.load(row["file"])[None]
            scores = np.stack([model.scores(saved, alone=True) for model in problem.models])
            for at, answer in enumerate(problem.oracle.answers(scores)[:, 0]):
                same[at] &= known[at] or same_values(answer, row["outputs"][at])
            compared = True
    if not all(known) and not compared:
        log.warning("%s lists no answers yet, so a changed model would go unnoticed.", run.folder)
    return same


def damaged_visits(run: Run) -> set[int]:
    """The tasks whose files were listed but did not reach the disk, as after a power cut."""
    damaged = set()
    for row in chain(run.rows(FOUND), run.rows(ALREADY_DISAGREED)):
        try:
            for name, own in row.items():
                if name in ("file", "seed_file", "twin_file"):
                    run.load(own)
                elif isinstance(own, StoredAnswers):
                    own.load()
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
