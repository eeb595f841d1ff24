"""Carries out a request: resolves it, and runs the loop or a pool of workers into a run folder."""

import shlex
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..cluster.pool import Pool, open_pool
from ..cluster.shards import ShardedSearch
from ..core import reasons
from ..core.environment import freed_memory_kept
from ..core.errors import InputError
from ..core.ledger import Ledger, keeping, phase
from ..core.parts import rebuild
from ..core.stopping import end_of_loading
from ..judging.batch import Outcome
from ..judging.tracker import Tracker
from ..questions import QUESTIONS, Question
from ..questions.base import Searched
from ..resolve.run import resolve
from ..resolve.running import Running
from ..runs import layout
from ..runs.describe import describe_domain, describe_run
from ..runs.records import RunRecord
from ..runs.resume import (
    can_retrace,
    check_unchanged,
    past_of,
    probe,
    restore_coverage,
    visits_to_repeat,
)
from ..runs.writer import Writer, open_writer, public_counts
from ..search.driver import drive
from ..search.loop import Search
from ..spec import Request, Setup
from .run import Run


class _Interrupted(BaseException):
    """Leaves the question, so that the run is closed before Ctrl-C takes its course."""


def carry_out(request: Request, question: Question | None, running: Running) -> Run:
    run = Run(running.folder or "") if running.resume else None
    if run is None:
        layout.check_new_folder(running.folder)
    if run is None or not run.complete:
        if run:
            run.check_resumable()
        with keeping(run.record.phases if run else {}) as ledger, freed_memory_kept():
            setup = resolve(request, question, running, run)
            question = rebuild(setup.spec.question, QUESTIONS, question or Question())
            run = Run(run_search(setup, question, running, run, ledger))
    if running.report and not (run.folder / layout.REPORT).exists():
        run.write_report()
    return run


def _describe(setup: Setup, running: Running, pool: Pool | None) -> RunRecord:
    command, dataset, request = (
        running.origin.get("command"),
        setup.spec.dataset,
        setup.spec.request,
    )
    if command and dataset and dataset.data and not (request and (request.plan or {})["data"]):
        command += f" --data {shlex.quote(dataset.data)}"  # Another shell might not find it.
    record = describe_run(setup, command)
    record.machine.update({"device": pool.device, "workers": pool.size} if pool else {})
    return record


def run_search(
    setup: Setup, question: Question, running: Running, earlier: Run | None, ledger: Ledger
) -> Path:
    problem, schedule, tracker = setup.problem, setup.schedule, setup.problem.new_tracker()
    if setup.spec.settings.coverage_goal and not any(
        criterion.covered.size for criterion in tracker.findings.values()
    ):
        raise InputError("No coverage is measured as a fraction here. Drop the coverage goal.")
    earlier = earlier if earlier and layout.has_begun(earlier.folder) else None
    end_of_loading()
    ledger.enter("screening")
    scores, annotators = probe(problem, schedule, tracker), question.annotators(setup)
    with running.watching("the real rows"):
        evidence = {} if earlier else question.survey(setup)
    ledger.enter("writing")
    with ExitStack() as stack:
        pool = None
        if running.hardware.uses_ray:
            sample, seed = schedule.seeds.sample(), setup.spec.random_seed
            pool = stack.enter_context(open_pool(problem, sample, running.hardware, seed))
        record, hashes = _describe(setup, running, pool), schedule.digests()
        domain = describe_domain(problem, setup.class_names)

        def described(folder: Path) -> dict[str, Any]:
            fields = {**running.origin, **msgspec.to_builtins(record), **evidence}
            return fields | {"folder": str(folder.resolve())}

        folder = running.folder if running.resume else None
        folder = folder or layout.make_run_folder(running.folder, described)
        writer = stack.enter_context(open_writer(folder, problem.constraint.space, schedule))
        info, done, retraces = described(folder), set[int](), False
        if earlier:
            earlier = Run(folder)  # Another process may have gone on until the lock was ours.
            check_unchanged(earlier, record, domain, hashes, scores)
            info = earlier.info | msgspec.to_builtins(setup.spec) | {"format": record.format}
            again = range(len(schedule)) if question.needs_outcomes else visits_to_repeat(earlier)
            done = writer.reopen(again)
            # Under a time limit, retracing might never get further. Workers have no fixed order.
            retraces = not (running.time_limit or pool) and can_retrace(problem, done)
            if retraces:
                done = set()
            else:
                restore_coverage(earlier, problem, schedule, done, tracker)
        if running.resume:
            writer.upgrade(info, domain)
        if not earlier:
            writer.begin(domain, hashes, scores)
        outcomes: list[Outcome] = []
        writer.annotators = (
            [*annotators, outcomes.extend] if question.needs_outcomes else annotators
        )

        stopped: str | None = reasons.ANSWERED

        def search() -> Searched:
            nonlocal stopped
            calls = sum(model.batching.calls for model in problem.models)
            with phase("search"):
                stopped = _drive(setup, question, running, writer, tracker, pool, done, earlier)
            writer.flush()
            if retraces:  # On another device, say, the listed findings are not those found again.
                tracker.findings = problem.new_tracker().findings
                restore_coverage(Run(folder), problem, schedule, set(), tracker)
            info["model_calls"] += sum(model.batching.calls for model in problem.models) - calls
            if stopped == reasons.INTERRUPTED:
                raise _Interrupted
            return Searched(outcomes, stopped if stopped == reasons.TIME_LIMIT else None)

        with phase("judging"), suppress(_Interrupted):
            info |= question.pursue(setup, folder, search)
        complete = stopped not in (reasons.INTERRUPTED, reasons.TIME_LIMIT)
        seconds = max(ledger.elapsed, setup.loading_seconds)
        for name, spent in (("search", seconds - setup.loading_seconds), ("total", seconds)):
            info["seconds"][name] = round(info["seconds"][name] + spent, 3)
        ledger.enter("writing")
        info["phases"] = msgspec.to_builtins(ledger.phases)
        coverage, uncovered = tracker.report(problem.models)
        counts = (
            Run(folder).counts if problem.method.counts_claims else public_counts(writer.counts)
        )
        info |= {"complete": complete, "stopped": stopped, "coverage": coverage, "counts": counts}
        writer.end(info, uncovered, tracker.unreachable_neurons(problem.models))
        if stopped == reasons.INTERRUPTED:
            raise KeyboardInterrupt
    return folder


def _drive(
    setup: Setup,
    question: Question,
    running: Running,
    writer: Writer,
    tracker: Tracker,
    pool: Pool | None,
    done: set[int],
    earlier: Run | None,
) -> str | None:
    problem, schedule, everything = setup.problem, setup.schedule, range(len(setup.schedule))
    tasks: Sequence[int] = [task for task in everything if task not in done] if done else everything
    rng = np.random.default_rng([setup.spec.random_seed, 1, len(done)])
    if pool:
        search: Any = ShardedSearch(problem, tasks, schedule.read, tracker, pool)
    else:
        search = Search(problem, tasks, schedule.read, tracker, rng)
        search.take_up(past_of(schedule, earlier), running.time_limit)
    goal, limit = setup.spec.settings.coverage_goal, running.time_limit
    return drive(
        search,
        writer,
        tracker,
        len(schedule),
        goal,
        limit,
        progress=running.progress,
        counts_findings=question.needs_changes,
    )
