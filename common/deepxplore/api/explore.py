"""`explore`: from models and seeds to a run folder."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ..constraints import Constraint
from ..core.devices import Hardware
from ..core.errors import InputError, check_number, log
from ..core.seeds import Seeds
from ..criteria import Criterion, Profiled
from ..methods import Method
from ..models.base import Model
from ..models.loading import load_models, one_each
from ..models.outputs import OUTPUTS
from ..oracles.base import Oracle
from ..readers.sources import check_source, load_seeds
from ..report import ensure_report
from ..runs import layout
from ..runs.record import describe_run
from ..runs.run import Run
from ..search.problem import (
    Problem,
    choose_constraint,
    choose_method,
    choose_oracle,
    prepare_models,
)
from ..search.schedule import Schedule
from .measure import profiles_for
from .session import Limits, drive


def explore(
    models: Sequence[Any],
    seeds: Any,
    *,
    constraint: Constraint | str | None = None,
    method: Method | str = "guided",
    oracle: Oracle | None = None,
    criterion: Criterion | Sequence[Criterion | None] | Literal["auto"] | None = "auto",
    preprocess: Any = None,
    output: str | Sequence[str] | None = None,
    tolerance: float | None = None,
    max_seeds: int | None = None,
    revisit: bool = False,
    shrink: bool | None = None,
    coverage_goal: float | None = None,
    batch_size: int | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    resume: bool = False,
    report: bool = True,
    progress: bool = False,
    allow_code: bool = False,
    origin: Mapping[str, Any] | None = None,
    time_limit: float | None = None,
    device: str = "auto",
    workers: int | None = None,
    ray_address: str | None = None,
) -> Run:
    """Search near the seeds for valid inputs on which the models disagree.

    Args:
        models: Anything that `load_model` takes.
        seeds: Anything that `load_seeds` takes, in raw units (0 to 255 for images).
        constraint: What may change. By default lighting for images, features for tables.
        method: "guided", "deepxplore", ..., or settings such as `dx.DeepXplore(lambda2=1)`.
        oracle: What counts as a disagreement. By default it follows from the models' outputs.
        criterion: The coverage to measure and to guide by: one for all models, one each, or None.
            By default neuron coverage; for MaXplore, SNAC against the seeds' own maxima.
        preprocess, output: As for `load_model`: one for all models, or one each.
        allow_code: As for `load_model`.
        tolerance: For regression, how far apart two outputs may be.
        max_seeds: Use this many seeds, drawn at random.
        revisit: If `max_seeds` exceeds the seeds at hand, go round them again.
        shrink: Make each finding as small as possible. On, except for the published methods.
        coverage_goal: Stop once the findings cover every model to this fraction.
        seed: The random seed. The same one gives the same findings.
        out: The run folder. By default a new one under `generated_inputs/`.
        resume: Finish the incomplete run in `out`. All else must be as it was.
        report: Whether to write report.html and the contact sheet.
        origin: More fields for run.json, such as the command that started the run.
        time_limit: Stop after this many seconds of search. The run can be resumed.
        device: Where Keras models run: "cpu", "gpu", or "auto" for a GPU if there is one.
        workers: Search in this many Ray processes, each with a GPU if the device is one.
        ray_address: The Ray cluster to run them on. By default they run on this machine.
    """
    began = time.perf_counter()
    check_number("seed", seed)
    for name, value in (("max_seeds", max_seeds), ("batch_size", batch_size)):
        check_number(name, 1 if value is None else value, least=1)
    limits, hardware = Limits(coverage_goal, time_limit), Hardware(device, workers, ray_address)
    folder = None if out is None else Path(out)
    if not resume:
        layout.check_new_folder(folder)
    elif (earlier := Run(folder or "")).complete:
        if report:
            ensure_report(earlier)
        return earlier
    check_source(seeds)
    hardware.check()
    method = choose_method(method)
    given = load_models(models, preprocess, output, allow_code=allow_code)
    criteria = one_each("criterion", None if criterion == "auto" else criterion, len(given))
    if not all(isinstance(own, Criterion | None) for own in criteria):
        raise InputError("criterion must be like dx.NeuronCoverage(), or a list of one per model.")
    used = method.select(len(given))
    loaded = [given[index] for index in used]
    for model in loaded:
        model.place(hardware.own_device)
    oracle = oracle or method.default_oracle(len(loaded))
    needed = (oracle or Oracle).min_models if method.compares_models else 1
    if len(loaded) < needed:
        raise InputError(f"Give at least {needed} models to compare, not {len(loaded)}.")
    if oracle is not None and tolerance is not None:
        raise InputError("A tolerance does not go with an oracle of your choice. Drop one.")
    seeds = load_seeds(seeds, models=loaded)
    constraint = choose_constraint(
        constraint or method.default_constraint(seeds.space), seeds.space
    )

    search_began = time.perf_counter()
    prepare_models(loaded, seeds.space, seeds.sample())
    _tell(loaded, seeds)
    if criterion == "auto":
        criteria = _default_criteria(method, given, seeds)
    criteria = [criteria[index] for index in used]
    method.check(loaded, criteria)
    problem = Problem(
        models=loaded,
        oracle=oracle or choose_oracle(loaded, seeds, tolerance),
        constraint=constraint,
        method=method,
        criteria=criteria,
        shrink=method.shrinks if shrink is None else shrink,
        requested_batch_size=batch_size,
    )
    count = max_seeds or method.default_seeds or len(seeds)
    count = count if revisit else min(count, len(seeds))
    schedule = Schedule.draw(seeds, count, method.visits_per_seed(loaded), seed)
    info = describe_run(problem, schedule, seed, origin or {})
    info["settings"]["coverage_goal"] = coverage_goal
    if count > len(seeds):
        info["notes"].append(
            f"Only {len(seeds):,} seeds are at hand for {count:,} searches, so seeds are used "
            "again and findings may repeat."
        )
    info["seconds"]["total"] = info.pop("seconds_before", 0) + search_began - began
    run = drive(
        problem,
        schedule,
        info,
        folder,
        limits,
        hardware,
        resume=resume,
        progress=progress,
        began=search_began,
    )
    if report:
        ensure_report(run)
    return run


def _default_criteria(
    method: Method, models: Sequence[Model], seeds: Seeds
) -> list[Criterion | None]:
    kind = method.default_criterion
    if not issubclass(kind, Profiled):
        return [kind()] * len(models)
    profiles = profiles_for(method, models, seeds)
    return [kind(profiles[at]) if at in profiles else None for at in range(len(models))]


def _tell(models: Sequence[Model], seeds: Seeds) -> None:
    if seeds.stand_in:
        log.warning(seeds.stand_in)
    for model in models:
        if model.output_inferred:
            meaning = OUTPUTS[str(model.output)]
            log.info("%s gives %s (inferred; --output overrules).", model.name, meaning)
