"""The one way in: from a request to its spec, with the models, seeds and parts built from that.

Whatever needs no model is checked first. A resumed run takes every guess from its stored spec.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import UNSET

from ..constraints import CONDITIONS, CONSTRAINTS, Constraint
from ..core.errors import InputError, log, reading
from ..core.ledger import phase
from ..core.parts import describe, setting_names
from ..core.text import CONFIRMED
from ..criteria import CRITERIA
from ..methods import METHODS, Method
from ..methods.ascent import check_target
from ..models.base import Model
from ..models.loading import Loaded, load_models, place_models
from ..models.spec import Source
from ..oracles import ORACLES, Oracle
from ..questions import QUESTIONS, Question
from ..readers.classes import NUMBERING
from ..readers.names import read_class_names
from ..readers.seeds import Seeds, digest
from ..readers.spec import SeedsSpec
from ..runs import layout
from ..runs.moving import relocated
from ..runs.run import Run
from ..search.problem import Problem
from ..search.schedule import Schedule
from ..spaces import Space
from ..spec import DatasetSpec, Request, Settings, Setup, Spec, StoredRequest
from ..spec.request import plain_data
from ..toolkit.dataset import Dataset, load_dataset
from . import parts
from .criteria import choose_criteria, criterion_kind
from .kinds import labels_kind
from .models import rebuild_models, resolve_models
from .oracles import complete_oracle, implied_task, recorded_oracle, with_min_score
from .reading import Reading
from .running import Running
from .seeds import check_source, resolve_seeds
from .tables import in_declared_order, rule_texts

_FOR_PICTURES = ("lighting", "occlusion", "blackout", *CONDITIONS)
_MOST_ROWS_SEARCHED, _ROWS_SEARCHED = 50_000, 2_000


def resolve(
    asked: Request, question: Question | None, running: Running, earlier: Run | None = None
) -> Setup:
    """Without a question, it is whether the models differ, or which is more robust."""
    began, notes, stored = time.perf_counter(), list[str](), earlier and earlier.record
    is_open, question = question is None, question or QUESTIONS["differ"]()
    request = question.with_defaults(asked)
    if earlier:
        _refuse_other_overrides(earlier, asked.overrides)
    dataset = load_dataset(request.dataset) if request.dataset else None
    data = _data_folder(request, dataset, earlier) if dataset else None
    method, constraint, oracle = _named_parts(request, dataset, running)

    source = dataset.seeds_in(data, request.weights) if dataset else request.seeds
    check_source(source)
    given = question.adjust_models(_load(request, dataset, running), request)
    used = method.select(len(given))
    loaded = [given[index] for index in used]
    place_models(loaded, running.hardware.local_device)
    oracle = oracle or method.default_oracle(len(loaded))
    claim = question.claim(method, len(loaded), oracle or Oracle)
    if len(loaded) < (needed := claim.min_models(oracle or Oracle)):
        raise InputError(f"Give at least {needed} models to compare, not {len(loaded)}.")
    seeds, seeds_spec = _open_seeds(request, source, loaded, constraint, earlier)
    question = question.suited(seeds.space)
    if not question.searches and (running.time_limit or running.hardware.uses_ray):
        raise InputError("This check runs no search. Leave out --time-limit and --workers.")
    if not seeds.space.parts:  # A misfit is refused before the models are examined.
        parts.bound_constraint(request, method, constraint, seeds.space)
    written = None if request.labels is None else labels_kind(seeds).of(request.labels, seeds)
    loading_seconds = time.perf_counter() - began

    size = request.input_size or (seeds.space.shape[:2] if seeds.resized else None)
    with running.watching("a few seeds"), phase("examining"):
        if stored:
            models = rebuild_models(loaded, stored.models, seeds.space, seeds.spread(8), size)
        else:
            task = partial(implied_task, request, oracle, written)
            sample, copies = seeds.spread(32), question.compares_copies
            models = resolve_models(
                loaded,
                seeds.space,
                sample,
                notes,
                size=size,
                task=task,
                copies=copies,
                by_place=request.class_names is not None,
            )
    for model in models:
        model.batching.memory.on = model.batching.costly
    request, before = question.fit(request, models, seeds), request
    if (request.method, request.settings) != (before.method, asked.settings):
        method = parts.choose_method(request, dataset)

    constraint, remarks = parts.bound_constraint(request, method, constraint, seeds.space, models)
    if constraint.holds_all_fixed and question.needs_changes:
        inputs = ", ".join(seeds.space.parts)
        raise InputError(f"All inputs ({inputs}) are fixed. Let at least one change.")
    constraint = parts.for_real_tables(request, constraint, seeds, models)
    constraint = method.fitted_constraint(
        question.adjust_constraint(constraint, seeds).learn(seeds)
    )
    notes += remarks + constraint.remarks
    if is_open and (written or constraint.transforms()):
        question = QUESTIONS["robustness"]()
    if stored and request.tolerance is None:
        with reading(layout.INFO, "a run's description", layout.DAMAGED):
            oracle = recorded_oracle(stored.settings.oracle, oracle) or oracle
    with phase("examining"):
        oracle = complete_oracle(
            oracle, models, seeds, None if dataset else request.tolerance, notes
        )
    oracle = with_min_score(oracle, request.min_score)
    for note in notes:
        if not note.startswith(CONFIRMED):
            log.warning(note)

    def training() -> Seeds | None:
        return dataset.training_inputs(data) if dataset and data else None

    by_index = dict(zip(used, models, strict=True))
    with phase("examining"):
        criteria = choose_criteria(request, method, by_index, len(given), seeds, training)
    method.check(models, criteria)
    if method.keeps_a_suite:
        for path, why in models[0].neurons.piecewise().skipped.items():
            notes.append(f"Only what comes before layer {path} is tested: {why}.")
    choices = (request.shrink, dataset and dataset.defaults.shrink, method.shrinks)
    shrink = next(bool(choice) for choice in choices if choice is not None)
    problem = Problem(
        models, claim, oracle, constraint, method, criteria, shrink, request.batch_size
    )

    sources = _sources(asked, dataset)
    names, labels, classes = _class_names(request, models), None, dict[str, int]()
    if written:
        is_listed = request.class_names is None or oracle.task == "detection"
        known = names if is_listed else request.class_names
        before = stored.label_classes if stored else {}
        labels, classes, sources["labels"] = written.resolve(
            seeds, models, oracle, known, before, notes
        )
    folders = seeds.class_names
    # Whether 10 comes before 2 differs between tools, so such folders name no class by themselves.
    unordered = all(map(str.isdecimal, folders)) and sorted(folders, key=int) != [*folders]
    if written or unordered:
        seeds = replace(seeds, notes=tuple(n for n in seeds.notes if not n.startswith(NUMBERING)))
    if not names and len(folders) in _class_counts(models[0]) and (classes or not unordered):
        names = sorted(folders, key=lambda name: classes.get(name, 0))
    if not names and oracle.task == "detection":
        by_class = {number: name for name, number in classes.items()}
        names = [by_class.get(at, f"class {at}") for at in range(max(by_class, default=-1) + 1)]
    schedule = _schedule(request, problem, seeds, notes)
    hardware, plan = running.hardware, asked.to_json()
    where = str(hardware.device), hardware.workers, bool(hardware.ray_address)
    spec = Spec(
        question=plain_data(describe(question, QUESTIONS)),
        request=StoredRequest(str(Path.cwd()), plan, *where) if plan else UNSET,
        dataset=_dataset_spec(request, data) if dataset else UNSET,
        models=[model.spec for model in models],
        overrides=asked.overrides,
        reading=seeds_spec,
        label_classes=classes,
        settings=_settings(request, problem, schedule, labels),
        random_seed=request.seed,
        sources=sources,
    )
    return Setup(spec, problem, schedule, labels, names, notes, loading_seconds)


def _refuse_other_overrides(earlier: Run, now: dict[str, Any]) -> None:
    """The stored spec would silently win over them."""
    then = now if earlier.record.overrides is None else earlier.record.overrides
    if changed := sorted(name for name in {*then, *now} if then.get(name) != now.get(name)):
        raise InputError(
            f"{earlier.folder} cannot be resumed, since the setting {', '.join(changed)} changed. "
            "Restore what it started with, or start a new run."
        )


def _data_folder(request: Request, dataset: Dataset, earlier: Run | None) -> Path | None:
    """A resumed run knows its data, whatever this shell would find."""
    if not (stored := earlier and earlier.record.dataset):
        return dataset.find_data(request.data)
    return dataset.find_data(relocated(earlier, stored.data)) if stored.data else None


def _dataset_spec(request: Request, data: Path | None) -> DatasetSpec:
    weights, folder = (
        str(Path(path).resolve()) if path else None for path in (request.weights, data)
    )
    return DatasetSpec(str(request.dataset).lower(), weights, request.model_set, folder)


def _named_parts(
    request: Request, dataset: Dataset | None, running: Running
) -> tuple[Method, Constraint | None, Oracle | None]:
    """As far as they need neither models nor seeds, so that bad settings fail at once."""
    method = parts.choose_method(request, dataset)
    criterion_kind(request, method)
    running.hardware.check()
    if method.keeps_a_suite and running.hardware.uses_ray:
        raise InputError(f"The {method.name} method runs in one process. Leave out --workers.")
    constraint = parts.named_constraint(request, dataset)
    if dataset and dataset.model_count:
        check_target(request.settings.get("target"), dataset.model_count)
    if dataset and dataset.image_shape:
        space = Space.image(*dataset.image_shape)
        constraint = (constraint or parts.default_constraint(request, method, space)).bind(space)
    return method, constraint, parts.named_oracle(request, dataset)


def _load(request: Request, dataset: Dataset | None, running: Running) -> list[Loaded]:
    models = dataset.models(request.weights, request.model_set) if dataset else request.models
    options = {"allow_code": running.allow_code, "layout": request.layout, "boxes": request.boxes}
    return load_models(models, request.preprocess, request.output, **options)


def _open_seeds(
    request: Request,
    source: Any,
    models: Sequence[Loaded],
    constraint: Constraint | None,
    earlier: Run | None,
) -> tuple[Seeds, SeedsSpec]:
    options = {
        name: getattr(request, name) for name in setting_names(Reading) & vars(request).keys()
    }
    options["label_column"] = request.labels if isinstance(request.labels, str) else None
    options["layout"] = models[0].layout
    options["constraint_name"] = constraint and constraint.name
    options["expects_pictures"] = bool(constraint and constraint.name in _FOR_PICTURES)
    options["rules"] = rule_texts(request, constraint)
    stored = earlier.record.reading if earlier else None
    # An older run stored no reading, but its space has the size and the ranges that were guessed.
    old = earlier.space if earlier and not stored and layout.has_begun(earlier.folder) else None
    if old and old.kind == "image" and not any(model.seed_shape for model in models):
        options["input_size"] = old.shape[:2]
    seeds, spec = resolve_seeds(source, models, Reading(**options), stored)
    if old and (old.kind, old.shape) == ("array", seeds.space.shape):
        seeds = replace(seeds, space=old)
    if seeds.stand_in:
        log.warning(seeds.stand_in)
    spaces = seeds.space.parts.values() or [seeds.space]
    if request.layout and not any(len(space.shape) == 3 for space in spaces):
        raise InputError(f"--layout is for images, not {seeds.source}. Leave it out.")
    return seeds if request.dataset else in_declared_order(seeds, constraint, models), spec


def _class_counts(model: Model) -> list[int]:
    return [head.score_shape[-1] for head in model.spec.heads]


def _class_names(request: Request, models: Sequence[Model]) -> list[str]:
    """Those that are given, or that a model declares."""
    if (names := request.class_names) is None:
        return [*next((m.class_names for m in models if m.class_names), ())]
    source, counts = (
        names if isinstance(names, str | Path) else "class_names",
        _class_counts(models[0]),
    )
    names = read_class_names(Path(names).expanduser()) if isinstance(names, str | Path) else names
    if len(names) not in counts and models[0].spec.heads[0].task != "detection":
        raise InputError(
            f"{source} has {len(names):,} names, but model {models[0].name} has "
            f"{' or '.join(f'{count:,}' for count in counts)} classes. Give one name per class, "
            "in the model's order."
        )
    return list(map(str, names))


def _schedule(request: Request, problem: Problem, seeds: Seeds, notes: list[str]) -> Schedule:
    count = request.max_seeds or problem.method.default_seeds or len(seeds)
    if not request.max_seeds and problem.constraint.batch_size and count > _MOST_ROWS_SEARCHED:
        count = _ROWS_SEARCHED
        notes.append(
            f"All rows are counted, and {count:,} are searched from. --max-seeds sets that."
        )
    if not request.revisit:
        count = min(count, len(seeds))
    elif count > len(seeds):
        notes.append(
            f"Only {len(seeds):,} seeds are at hand for {count:,} searches, so seeds are used "
            "again and findings may repeat."
        )
    visits = problem.method.searches_per_seed(problem.models, problem.criteria, count)
    return Schedule.draw(seeds, count, visits, request.seed)


def _sources(request: Request, dataset: Dataset | None) -> dict[str, Source]:
    otherwise: Source = "declared" if dataset else "default"
    names = ("constraint", "oracle", "tolerance", "max_seeds", "shrink", "class_names")
    return {name: otherwise if getattr(request, name) is None else "given" for name in names}


def _digest(labels: Any) -> str:
    is_numbers = labels.dtype.kind == "f"
    return digest(labels if is_numbers else np.frombuffer(repr(labels.tolist()).encode(), np.uint8))


def _settings(request: Request, problem: Problem, schedule: Schedule, labels: Any) -> Settings:
    criteria = [describe(criterion, CRITERIA) for criterion in problem.criteria if criterion]
    resize = schedule.seeds.resize_method
    return Settings(
        method=plain_data(describe(problem.method, METHODS)),
        constraint=plain_data(describe(problem.constraint, CONSTRAINTS, brief=True)),
        oracle=plain_data(describe(problem.oracle, ORACLES)),
        criteria=[criterion.definition if criterion else None for criterion in problem.criteria],
        shrink=problem.shrink,
        seeds=len(schedule.order),
        visits_per_seed=schedule.searches_per_seed,
        coverage_goal=request.coverage_goal,
        resize=UNSET if resize == "bilinear" else resize,
        custom_criteria=plain_data([record for record in criteria if record["name"] == "custom"]),
        labels=UNSET if labels is None else _digest(labels),
    )
