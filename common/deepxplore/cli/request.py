"""Carries out a search that the command line asked for."""

import json
import time
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..constraints import CONSTRAINTS, Constraint
from ..criteria import Criterion, Profile
from ..dataset import Dataset, load_dataset
from ..errors import InputError
from ..explore import PROFILED_ON_SEEDS, explore
from ..measure import profile
from ..methods import METHODS, MaXplore, Method
from ..models.loading import load_models
from ..oracles import NonFinite
from ..problem import log
from ..readers.files import must_exist
from ..readers.sources import load_seeds, split_key
from ..runs import layout
from ..runs.run import Run
from ..space import Space
from . import criteria_options

_FLAGS = {
    "rules": "--features",
    "size": "-occl_size (--size)",
    "position": "-sp (--position)",
    "target": "-t (--target)",
}
_METHOD_OPTIONS = ("lambda1", "lambda2", "step", "target", "iterations", "layer", "novelty")


def _given(options: Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _refuse_unused(settings: dict[str, Any], kind: Any, what: str) -> None:
    for name in settings.keys() - {field.name for field in fields(kind)}:
        raise InputError(f"The {what} does not use {_FLAGS.get(name, f'--{name}')}. Leave it out.")


def build_method(options: Namespace, dataset: Dataset | None) -> Method:
    kind = METHODS[options.method]
    settings = _given(options, _METHOD_OPTIONS)
    _refuse_unused(settings, kind, f"{options.method} method")
    if options.k is not None and "k" in {field.name for field in fields(kind)}:
        settings["k"] = options.k
    if dataset and options.method == "deepxplore":
        paper = {name: getattr(dataset.defaults, name) for name in ("lambda1", "lambda2", "step")}
        settings = paper | settings
    method: Method = kind(**settings)
    return method


def build_constraint(options: Namespace, name: str, dataset: Dataset | None = None) -> Constraint:
    settings = _given(options, ("size", "position", "epsilon"))
    if getattr(options, "features", None):
        settings["rules"] = options.features
    _refuse_unused(settings, CONSTRAINTS[name], f"{name} constraint")
    if dataset and name in ("occlusion", "blackout"):
        defaults = dataset.defaults
        settings.setdefault("size", defaults.window if name == "occlusion" else defaults.patch)
    constraint: Constraint = CONSTRAINTS[name](**settings)
    return constraint


def _default_constraint(options: Namespace, method: Method, space: Space) -> Constraint:
    default = method.default_constraint(space)
    constraint = build_constraint(options, default.name)
    constraint.epsilon = options.epsilon or default.epsilon
    return constraint


def _dataset_constraint(options: Namespace, method: Method, dataset: Dataset) -> Constraint:
    if dataset.image_shape is not None:
        space = Space.image(*dataset.image_shape)
        if options.constraint is None:
            return _default_constraint(options, method, space)
        return build_constraint(options, options.constraint, dataset).bind(space)
    own = dataset.constraint(options.weights and Path(options.weights))
    assert own is not None
    _refuse_unused(_given(options, ("size", "position")), own, f"{dataset.name} constraint")
    if options.constraint not in (None, own.name):
        log.warning(
            "%s uses its own constraint, not %s: %s.",
            dataset.name,
            options.constraint,
            dataset.rule,
        )
    own.epsilon = options.epsilon
    return own


def _dataset_inputs(options: Namespace, method: Method, dataset: Dataset) -> dict[str, Any]:
    # Cheap checks come first: loading the models imports TensorFlow.
    if options.target is not None and options.target > 2:
        raise InputError(f"-t must name a model: 0, 1 or 2, not {options.target}.")
    constraint = _dataset_constraint(options, method, dataset)
    oracle = NonFinite() if options.oracle == "nonfinite" else dataset.oracle(options.tolerance)
    seeds = dataset.seeds(options.data, options.weights)
    weights = options.weights and str(Path(options.weights).resolve())
    return {
        "constraint": constraint,
        "oracle": oracle,
        "seeds": seeds,
        "models": dataset.models(options.weights, options.model_set),
        "origin": {
            "dataset": {"name": dataset.name, "weights": weights, "models": options.model_set}
        },
    }


def _own_inputs(options: Namespace, method: Method) -> dict[str, Any]:
    name = options.constraint or ("features" if options.features else None)
    constraint = build_constraint(options, name) if name else None
    must_exist(split_key(options.seeds)[0])
    models = load_models(
        options.models, options.preprocess, options.output, allow_code=options.allow_code
    )
    seeds = load_seeds(options.seeds, models=models, ignore_columns=options.ignore_columns)
    return {
        "models": models,
        "seeds": seeds,
        "constraint": constraint or _default_constraint(options, method, seeds.space),
        "oracle": NonFinite() if options.oracle == "nonfinite" else None,
        "tolerance": options.tolerance,
        "origin": {},
    }


def _criteria(
    options: Namespace, name: str, method: Method, inputs: dict[str, Any], dataset: Dataset | None
) -> list[Criterion | None]:
    """A criterion per model. Profiles come from files, else the training set, else the seeds."""
    models = inputs["models"]
    if not criteria_options.needs_profile(name):
        return [criteria_options.build(options, name, None)] * len(models)
    measured, granularity = list(range(len(models))), options.granularity or "channel"
    if isinstance(method, MaXplore):
        method.select(len(models))
        measured, granularity = [method.target], "position"
    if options.profile is None:
        data = dataset and dataset.find_data(options.data)
        training = dataset.training_inputs(data) if dataset and data else None
        log.warning(f"Profiling neurons on {training.source}." if training else PROFILED_ON_SEEDS)
        profiles = [
            profile(models[at], training or inputs["seeds"], granularity) for at in measured
        ]
    elif len(options.profile) in (1, len(measured)):
        profiles = [Profile.load(path) for path in options.profile]
    else:
        raise InputError(f"Give --profile once, or once for each of the {len(measured)} models.")
    built = {
        at: criteria_options.build(options, name, own)
        for at, own in zip(measured, profiles, strict=False)
    }
    return [built.get(at) for at in range(len(models))]


def search(options: Namespace, *, resume: bool = False) -> int:
    began = time.perf_counter()
    if not resume:
        layout.check_new_folder(options.out and Path(options.out))
    dataset = load_dataset(options.dataset) if options.dataset else None
    method = build_method(options, dataset)
    name = options.criterion or ("snac" if isinstance(method, MaXplore) else "nc")
    # gen_diff.py cannot leave the threshold out.
    excused = ["k"] * hasattr(method, "k") + ["threshold"] * options.revisit
    criteria_options.check_settings(options, [name], excused)
    if not criteria_options.needs_profile(name):
        criteria_options.build(options, name, None)  # Bad settings fail before models load.
    inputs = _dataset_inputs(options, method, dataset) if dataset else _own_inputs(options, method)
    inputs["origin"]["command"] = options.command_line
    kept = {key: value for key, value in vars(options).items() if key != "handler"}
    inputs["origin"]["request"] = {"folder": str(Path.cwd()), "options": kept}
    inputs["origin"]["seconds_before"] = time.perf_counter() - began
    run = explore(
        **inputs,
        method=method,
        criterion=_criteria(options, name, method, inputs, dataset),
        max_seeds=options.max_seeds,
        revisit=options.revisit,
        shrink=dataset.defaults.shrink if dataset and options.shrink is None else options.shrink,
        coverage_goal=options.coverage_goal,
        batch_size=options.batch_size,
        seed=options.seed,
        out=options.out,
        resume=resume,
        progress=True,
    )
    return show(run, options)


def show(run: Run, options: Namespace) -> int:
    from ..report.console import console_text
    from ..report.summary import summarise

    if options.json:
        summary = summarise(run)
        shared = {
            key: run.info[key] for key in ("complete", "counts", "seconds", "coverage", "data")
        }
        extra = {"dissenters": summary.dissenters, "warnings": summary.warnings}
        print(json.dumps({"run": str(run.folder), **shared, **extra}))
    else:
        print(console_text(run))
    return int(options.fail_on_findings and run.counts["found"] > 0)
