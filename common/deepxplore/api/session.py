"""Carries out a plan: runs the loop, or a pool of workers, into a run folder."""

import shlex
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from ..cluster.pool import Pool, open_pool
from ..cluster.shards import ShardedSearch
from ..core import reasons
from ..core.errors import InputError
from ..judging.batch import Outcome
from ..judging.outliers import Outliers
from ..judging.tables.census import take_census
from ..judging.truth import labeller
from ..readers.seeds import digest
from ..report import ensure_report
from ..runs import layout
from ..runs.describe import describe_domain, describe_run
from ..runs.records import DatasetRecord, Progress, Request, RunRecord, Seconds
from ..runs.resume import check_unchanged, damaged_visits, past_of, probe, restore_coverage
from ..runs.writer import open_writer, public_counts
from ..search.driver import drive
from ..search.loop import Search
from ..toolkit.dataset import load_dataset
from .plan import Plan, Running
from .run import Run
from .setup import Setup, examining, set_up


def carry_out(plan: Plan, running: Running) -> Run:
    if not running.resume:
        layout.check_new_folder(running.folder)
        run = search(plan, running, set_up(plan, running))
    elif not (run := Run(running.folder or "")).complete:
        run = search(plan, running, set_up(plan, running, run))
    if running.report:
        ensure_report(run)
    return run


def _describe(plan: Plan, running: Running, setup: Setup, pool: Pool | None) -> RunRecord:
    record = describe_run(setup.problem, setup.schedule, plan.seed, plan.coverage_goal)
    hardware, stored = running.hardware, plan.to_json()
    weights = plan.weights and str(Path(plan.weights).resolve())
    request = Request(
        str(Path.cwd()), stored, str(hardware.device), hardware.workers, bool(hardware.ray_address)
    )
    return replace(
        record,
        notes=[*record.notes, *setup.notes],
        command=_command(plan, running),
        dataset=DatasetRecord(plan.dataset.lower(), weights, plan.model_set)
        if plan.dataset
        else UNSET,
        request=request if stored else UNSET,
        settings=replace(
            record.settings, labels=UNSET if setup.labels is None else digest(setup.labels)
        ),
        machine=record.machine | ({"device": pool.device, "workers": pool.size} if pool else {}),
    )


def _command(plan: Plan, running: Running) -> str | None:
    """It names the data that was found, which another shell might not find."""
    command = running.origin.get("command")
    data = command and plan.dataset and not plan.data and load_dataset(plan.dataset).find_data()
    return f"{command} --data {shlex.quote(str(data.resolve()))}" if data else command


def _census(plan: Plan, running: Running, setup: Setup) -> dict[str, Any]:
    """For run.json: what all the real rows of a table show."""
    claim, seeds = setup.problem.gate().claim, setup.schedule.seeds
    if (
        plan.dataset
        or not (claim.counts_real_rows and seeds.space.has_columns)
        or seeds.space.parts
        or not claim.oracle.needs_finite_scores
    ):
        return {}
    with examining(running.time_limit, "the real rows"):
        return take_census(claim, setup.problem.constraint, seeds, setup.labels)._asdict()


def _remarks(setup: Setup) -> list[Callable[[Sequence[Outcome]], None]]:
    """What is added to outcomes after the search, which must not depend on it."""
    problem, schedule, remarks = setup.problem, setup.schedule, []
    if (labels := setup.labels) is not None:
        remarks.append(labeller(problem.oracle, lambda task: labels[schedule.position(task)]))
    if problem.gate().claim.marks_outliers and (
        outliers := Outliers.calibrated(problem.models, schedule.seeds, len(schedule.order))
    ):
        remarks.append(outliers.mark)
    return remarks


def search(
    plan: Plan, running: Running, setup: Setup, watch: Callable[[Outcome], None] | None = None
) -> Run:
    """`watch` sees each outcome once it is recorded."""
    problem, schedule, tracker = setup.problem, setup.schedule, setup.problem.new_tracker()
    if plan.coverage_goal and not any(own.covered.size for own in tracker.findings.values()):
        raise InputError("No coverage is measured as a fraction here. Drop the coverage goal.")
    scores, remarks = probe(problem, schedule), _remarks(setup)
    census = (
        {}
        if running.resume and layout.has_begun(running.folder or Path())
        else _census(plan, running, setup)
    )
    calls_before = sum(model.calls for model in problem.models)
    with ExitStack() as stack:
        pool = None
        if running.hardware.uses_ray:
            sample = schedule.seeds.sample()
            pool = stack.enter_context(open_pool(problem, sample, running.hardware, plan.seed))
        record, domain = (
            _describe(plan, running, setup, pool),
            describe_domain(problem, setup.class_names),
        )
        hashes, folder = schedule.digests(), layout.make_folder(running.folder)
        writer = stack.enter_context(open_writer(folder, problem.constraint.space, schedule))
        earlier = Run(folder) if running.resume and layout.has_begun(folder) else None
        if earlier:
            check_unchanged(earlier, problem, record, domain, hashes, scores)
            info, record = earlier.info, earlier.record
            done = writer.reopen(record.format, damaged_visits(earlier))
            restore_coverage(earlier, problem, schedule, done, tracker)
        else:
            if not running.resume:
                layout.check_new_folder(folder)
            record = replace(record, folder=str(folder.resolve()), **census)
            done, info = set(), {**running.origin, **msgspec.to_builtins(record)}
            writer.begin(info, domain, hashes, scores)

        writer.watch, writer.remarks = watch, remarks
        everything = range(len(schedule))
        tasks = [task for task in everything if task not in done] if done else everything
        rng = np.random.default_rng([plan.seed, 1, len(done)])
        stopped = drive(
            ShardedSearch(problem, tasks, schedule.read, tracker, pool)
            if pool
            else Search(problem, tasks, schedule.read, tracker, rng).take_up(
                past_of(schedule, earlier), running.time_limit
            ),
            writer,
            tracker,
            tasks=len(schedule),
            coverage_goal=plan.coverage_goal,
            time_limit=running.time_limit,
            progress=running.progress,
        )
        writer.flush()
        coverage, uncovered = tracker.report(problem.models)
        searching = time.perf_counter() - setup.loaded_at
        progress = Progress(
            complete=stopped not in (reasons.INTERRUPTED, reasons.TIME_LIMIT),
            stopped=stopped,
            coverage=coverage,
            counts=Run(folder).counts
            if problem.method.counts_claims
            else public_counts(writer.counts),
            model_calls=record.model_calls + sum(m.calls for m in problem.models) - calls_before,
            seconds=Seconds(
                round(record.seconds.search + searching, 3),
                round(record.seconds.total + setup.loading_seconds + searching, 3),
            ),
        )
        unreachable = tracker.unreachable_neurons(problem.models)
        writer.end(info | msgspec.to_builtins(progress), uncovered, unreachable)
        if stopped == reasons.INTERRUPTED:
            raise KeyboardInterrupt
    return Run(folder)
