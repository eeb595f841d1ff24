"""From a plan to a problem and a schedule. Whatever needs no model is checked first."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ..core import stopping
from ..core.arrays import Array
from ..core.errors import InputError, log
from ..core.shapes import image_shape
from ..methods.ascent import check_target
from ..models.base import Model
from ..models.comparison import prepare_models
from ..models.loading import load_models, place_models
from ..models.outputs import OUTPUTS
from ..oracles import Oracle
from ..readers.classes import NUMBERING
from ..readers.names import read_class_names
from ..readers.seeds import Seeds
from ..resolve.seeds import check_source, load_seeds
from ..resolve.tables import in_declared_order
from ..runs.run import Run
from ..search.problem import Problem
from ..search.schedule import Schedule
from ..spaces import Space
from ..toolkit.dataset import load_dataset
from . import parts
from .criteria import choose_criteria, criterion_kind
from .labels import true_answers
from .oracles import complete_oracle
from .plan import Plan, Running
from .recorded import keep_guesses, kept_oracle, with_first_space

_MOST_ROWS_SEARCHED, _ROWS_SEARCHED = 50_000, 2_000


@dataclass(frozen=True)
class Setup:
    """`loaded_at` is the `time.perf_counter()` at which loading ended and searching began."""

    problem: Problem
    schedule: Schedule
    class_names: list[str]
    notes: list[str]
    loading_seconds: float
    loaded_at: float
    labels: Array | None = None


def set_up(plan: Plan, running: Running, run: Run | None = None) -> Setup:
    """A resumed run keeps what was guessed when it began."""
    began, earlier = time.perf_counter(), run.record if run else None
    dataset = load_dataset(plan.dataset) if plan.dataset else None
    method = parts.choose_method(plan, dataset)
    criterion_kind(plan, method)
    running.hardware.check()
    if method.keeps_a_suite and running.hardware.uses_ray:
        raise InputError(f"The {method.name} method runs in one process. Leave out --workers.")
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
            plan.models,
            plan.preprocess,
            plan.output,
            allow_code=running.allow_code,
            layout=plan.layout,
        )

    used = method.select(len(given))
    models = [given[index] for index in used]
    place_models(models, running.hardware.own_device)
    oracle = oracle or method.default_oracle(len(models))
    claim = method.claim.suited(len(models), oracle or Oracle)
    if len(models) < (needed := claim.min_models(oracle or Oracle)):
        raise InputError(f"Give at least {needed} models to compare, not {len(models)}.")
    seeds = load_seeds(seeds, models=models, **plan.reading)
    if run and run.record.format == 1:
        seeds = with_first_space(seeds, run)
    elif not dataset:
        seeds = in_declared_order(seeds, constraint, models)
    if not seeds.space.parts:  # A misfit is refused before the models are examined.
        parts.bound_constraint(plan, method, constraint, seeds.space)

    loaded_at = time.perf_counter()
    if seeds.stand_in:
        log.warning(seeds.stand_in)
    if earlier:
        keep_guesses(models, earlier)
        if plan.tolerance is None:
            oracle = kept_oracle(earlier, oracle) or oracle
    with examining(running.time_limit, "a few seeds"):
        notes = _examine(plan, models, seeds)
    constraint, remarks = parts.bound_constraint(plan, method, constraint, seeds.space, models)
    is_old = earlier is not None and earlier.format == 1
    constraint = parts.for_real_tables(plan, constraint, seeds, models, keep_kind=is_old)
    constraint = method.fitted_constraint(constraint)
    notes += remarks + constraint.remarks
    oracle = complete_oracle(oracle, models, seeds, None if dataset else plan.tolerance, notes)
    for note in notes:
        log.warning(note)
    criteria = choose_criteria(plan, method, given, seeds, dataset)
    criteria = [criteria[index] for index in used]
    method.check(models, criteria)
    if method.keeps_a_suite:
        left_out = models[0].piecewise().skipped.items()
        notes += [
            f"Only what comes before layer {path} is tested: {why}." for path, why in left_out
        ]
    shrinks = (plan.shrink, dataset and dataset.defaults.shrink, method.shrinks)
    problem = Problem(
        models=models,
        oracle=oracle,
        constraint=constraint,
        method=method,
        criteria=criteria,
        shrink=next(bool(choice) for choice in shrinks if choice is not None),
        requested_batch_size=plan.batch_size,
    )
    names = _class_names(plan, models, seeds)
    labels = None
    if plan.labels is not None:
        known = plan.class_names is not None or any(model.class_names for model in models)
        labels, remarks = true_answers(plan, seeds, models, oracle, names if known else ())
        notes += remarks
        seeds = replace(seeds, notes=tuple(n for n in seeds.notes if not n.startswith(NUMBERING)))
    count = plan.max_seeds or method.default_seeds or len(seeds)
    if not plan.max_seeds and constraint.batch_size and count > _MOST_ROWS_SEARCHED:
        count = _ROWS_SEARCHED
        notes.append(
            f"All rows are counted, and {count:,} are searched from. --max-seeds sets that."
        )
    count = count if plan.revisit else min(count, len(seeds))
    schedule = Schedule.draw(
        seeds, count, method.searches_per_seed(models, criteria, count), plan.seed
    )
    return Setup(problem, schedule, names, notes, loaded_at - began, loaded_at, labels)


@contextmanager
def examining(time_limit: float | None, what: str) -> Iterator[None]:
    """A model may hang on its first call, before the search and its clock have begun."""
    seconds = time_limit and time_limit + 6 * stopping.GRACE_SECONDS  # Compiling takes time too.
    try:
        with stopping.at_most(seconds):
            yield
    except stopping.Overdue:
        raise InputError(
            f"The models have not answered on {what} within {seconds:.0f} seconds. Check "
            "whether one hangs, or raise --time-limit."
        ) from None


def _examine(plan: Plan, models: Sequence[Model], seeds: Seeds) -> list[str]:
    """Returns what was guessed or noticed, for the user to see."""
    size = plan.input_size or (seeds.space.shape[:2] if seeds.resized else None)
    guessing = any(model.output_inferred for model in models)
    notes = prepare_models(models, seeds.space, seeds.spread(32 if guessing else 8), size=size)
    for model in (model for model in models if model.output_inferred):
        meanings = " and ".join(OUTPUTS[head.kind] for head in model.heads)
        notes.append(f"{model.name} gives {meanings} (inferred; --output overrules).")
    if seeds.resized and not (plan.dataset or plan.input_size or seeds.space.parts):
        sides = [image_shape(model.seed_shape)[:2] for model in models]
        if sizeless := [m.name for m, own in zip(models, sides, strict=True) if None in own]:
            height, width = seeds.space.shape[:2]
            notes.append(
                f"No image size is declared by {', '.join(sizeless)}, so images have "
                f"{height}x{width} pixels there. Set the right one with --input-size."
            )
    return notes


def _class_names(plan: Plan, models: Sequence[Model], seeds: Seeds) -> list[str]:
    classes = [head.score_shape[-1] for head in models[0].heads]
    if (names := plan.class_names) is None:
        of_seeds = seeds.class_names if len(seeds.class_names) in classes else ()
        return list(next((model.class_names for model in models if model.class_names), of_seeds))
    source = names if isinstance(names, str | Path) else "class_names"
    names = read_class_names(Path(names).expanduser()) if isinstance(names, str | Path) else names
    if len(names) not in classes:
        raise InputError(
            f"{source} has {len(names):,} names, but model {models[0].name} has "
            f"{' or '.join(f'{count:,}' for count in classes)} classes. Give one name per class, "
            "in the model's order."
        )
    return list(map(str, names))
