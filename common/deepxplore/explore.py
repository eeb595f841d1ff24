"""`explore`: from models and seeds to a run folder."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from .constraints import Constraint
from .criteria import SNAC, Criterion, NeuronCoverage
from .driver import Limits, drive
from .errors import InputError, check_number
from .measure import profile
from .methods import Fuzz, MaXplore, Method
from .models.base import Model
from .models.loading import load_models
from .models.outputs import OUTPUTS
from .oracles import NonFinite, Oracle
from .problem import (
    Problem,
    choose_batch_size,
    choose_constraint,
    choose_method,
    choose_oracle,
    log,
    prepare_models,
)
from .readers.sources import load_seeds
from .runs import layout
from .runs.record import describe_run
from .runs.run import Run
from .schedule import Schedule
from .seeds import Seeds

PROFILED_ON_SEEDS = "No profile was given, so the seeds at hand stand in for the training set."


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
    """
    began = time.perf_counter()
    check_number("seed", seed)
    for name, value in (("max_seeds", max_seeds), ("batch_size", batch_size)):
        check_number(name, 1 if value is None else value, least=1)
    limits = Limits(coverage_goal)
    folder = None if out is None else Path(out)
    if not resume:
        layout.check_new_folder(folder)
    elif (earlier := Run(folder or "")).complete:
        return earlier
    method = choose_method(method)
    loaded = load_models(models, preprocess, output, allow_code=allow_code)
    criteria = _one_each(criterion, len(loaded))
    used = method.select(len(loaded))
    loaded, criteria = [loaded[index] for index in used], [criteria[index] for index in used]
    if oracle is None and len(loaded) == 1 and isinstance(method, Fuzz):
        oracle = NonFinite()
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
        criteria = _default_criteria(method, loaded, seeds)
    method.check(loaded, criteria)
    problem = Problem(
        models=loaded,
        oracle=oracle or choose_oracle(loaded, seeds, tolerance),
        constraint=constraint,
        method=method,
        criteria=criteria,
        shrink=method.shrinks if shrink is None else shrink,
        batch_size=batch_size or choose_batch_size(loaded, seeds.space),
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
        resume=resume,
        progress=progress,
        began=search_began,
    )
    if report:
        from .report import write_report

        write_report(run)
    return run


def _one_each(criterion: Any, count: int) -> list[Criterion | None]:
    if criterion == "auto":
        return [None] * count
    criteria = list(criterion) if isinstance(criterion, Sequence) else [criterion] * count
    if len(criteria) != count or not all(isinstance(own, Criterion | None) for own in criteria):
        raise InputError("criterion must be like dx.NeuronCoverage(), or a list of one per model.")
    return criteria


def _default_criteria(
    method: Method, models: Sequence[Model], seeds: Seeds
) -> list[Criterion | None]:
    if not isinstance(method, MaXplore):
        return [NeuronCoverage()] * len(models)
    log.warning(PROFILED_ON_SEEDS)
    pushed = models[method.pushed]
    return [SNAC(profile(m, seeds, "position")) if m is pushed else None for m in models]


def _tell(models: Sequence[Model], seeds: Seeds) -> None:
    if seeds.stand_in:
        log.warning(seeds.stand_in)
    for model in models:
        if model.output_inferred:
            meaning = OUTPUTS[str(model.output)]
            log.info("%s gives %s (inferred; --output overrules).", model.name, meaning)
