"""From a plan to a problem and a schedule. Whatever needs no model is checked first."""

import time
from dataclasses import dataclass

from ..core.errors import InputError, log
from ..core.space import Space
from ..methods.ascent import check_target
from ..models.comparison import prepare_models
from ..models.loading import load_models, place_models
from ..models.outputs import OUTPUTS
from ..oracles import Oracle
from ..search.problem import Problem
from ..search.schedule import Schedule
from . import parts
from .criteria import choose_criteria, criterion_kind
from .dataset import load_dataset
from .plan import Plan, Running
from .seeds import check_source, load_seeds


@dataclass(frozen=True)
class Setup:
    """`loaded_at` is the `time.perf_counter()` at which loading ended and searching began."""

    problem: Problem
    schedule: Schedule
    loading_seconds: float
    loaded_at: float


def set_up(plan: Plan, running: Running) -> Setup:
    began = time.perf_counter()
    dataset = load_dataset(plan.dataset) if plan.dataset else None
    method = parts.choose_method(plan, dataset)
    criterion_kind(plan, method)
    running.hardware.check()
    constraint, oracle = parts.named_constraint(plan, dataset), parts.named_oracle(plan, dataset)
    if dataset:
        if dataset.model_count:
            check_target(plan.settings.get("target"), dataset.model_count)
        if dataset.image_shape:
            space = Space.image(*dataset.image_shape)
            constraint = (constraint or parts.default_constraint(plan, method, space)).bind(space)
        seeds = dataset.seeds(plan.data, plan.weights)
        given = load_models(dataset.models(plan.weights, plan.model_set))
    else:
        check_source(seeds := plan.seeds)
        given = load_models(
            plan.models, plan.preprocess, plan.output, allow_code=running.allow_code
        )

    used = method.select(len(given))
    models = [given[index] for index in used]
    place_models(models, running.hardware.own_device)
    oracle = oracle or method.default_oracle(len(models))
    if len(models) < (needed := method.claim.min_models(oracle or Oracle)):
        raise InputError(f"Give at least {needed} models to compare, not {len(models)}.")
    if oracle and plan.tolerance is not None and not dataset:
        raise InputError("A tolerance does not go with an oracle of your choice. Drop one.")
    seeds = load_seeds(seeds, models=models, ignore_columns=plan.ignore_columns)
    constraint = (constraint or parts.default_constraint(plan, method, seeds.space)).bind(
        seeds.space
    )

    loaded_at = time.perf_counter()
    prepare_models(models, seeds.space, seeds.sample())
    if seeds.stand_in:
        log.warning(seeds.stand_in)
    for model in (model for model in models if model.output_inferred):
        log.info(
            "%s gives %s (inferred; --output overrules).", model.name, OUTPUTS[str(model.output)]
        )
    criteria = choose_criteria(plan, method, given, seeds, dataset)
    criteria = [criteria[index] for index in used]
    method.check(models, criteria)
    shrinks = (plan.shrink, dataset and dataset.defaults.shrink, method.shrinks)
    problem = Problem(
        models=models,
        oracle=oracle or parts.default_oracle(models, seeds, plan.tolerance),
        constraint=constraint,
        method=method,
        criteria=criteria,
        shrink=next(bool(choice) for choice in shrinks if choice is not None),
        requested_batch_size=plan.batch_size,
    )
    count = plan.max_seeds or method.default_seeds or len(seeds)
    count = count if plan.revisit else min(count, len(seeds))
    schedule = Schedule.draw(seeds, count, method.visits_per_seed(models), plan.seed)
    return Setup(problem, schedule, loaded_at - began, loaded_at)
