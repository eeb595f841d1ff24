"""Carries out a search that the command line asked for."""

import json
import time
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..constraints import CONSTRAINTS, Constraint
from ..criteria import NeuronCoverage
from ..dataset import Dataset, load_dataset
from ..errors import InputError
from ..explore import explore
from ..methods import METHODS, Method
from ..models.loading import load_models
from ..problem import default_constraint, log
from ..readers.files import must_exist
from ..readers.sources import load_seeds, split_key
from ..runs import layout
from ..runs.run import Run
from ..space import Space

_FLAGS = {
    "rules": "--features",
    "size": "-occl_size (--size)",
    "position": "-sp (--position)",
    "target": "-t (--target)",
}
_METHOD_OPTIONS = ("lambda1", "lambda2", "step", "target", "iterations")


def _given(options: Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _refuse_unused(settings: dict[str, Any], kind: Any, what: str) -> None:
    for name in settings.keys() - {field.name for field in fields(kind)}:
        raise InputError(f"The {what} does not use {_FLAGS.get(name, f'--{name}')}. Leave it out.")


def build_method(options: Namespace, dataset: Dataset | None) -> Method:
    kind = METHODS[options.method]
    settings = _given(options, _METHOD_OPTIONS)
    _refuse_unused(settings, kind, f"{options.method} method")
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


def _dataset_constraint(options: Namespace, dataset: Dataset) -> Constraint:
    if dataset.image_shape is not None:
        constraint = build_constraint(options, options.constraint or "lighting", dataset)
        return constraint.bind(Space.image(*dataset.image_shape))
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


def _dataset_inputs(options: Namespace, dataset: Dataset) -> dict[str, Any]:
    # Cheap checks come first: loading the models imports TensorFlow.
    if options.target is not None and options.target > 2:
        raise InputError(f"-t must name a model: 0, 1 or 2, not {options.target}.")
    constraint = _dataset_constraint(options, dataset)
    oracle = dataset.oracle(options.tolerance)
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


def _own_inputs(options: Namespace) -> dict[str, Any]:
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
        "constraint": constraint or build_constraint(options, default_constraint(seeds.space)),
        "tolerance": options.tolerance,
        "origin": {},
    }


def search(options: Namespace) -> int:
    began = time.perf_counter()
    layout.check_new_folder(options.out and Path(options.out))
    dataset = load_dataset(options.dataset) if options.dataset else None
    method = build_method(options, dataset)
    criterion = NeuronCoverage(options.threshold)
    inputs = _dataset_inputs(options, dataset) if dataset else _own_inputs(options)
    inputs["origin"]["command"] = options.command_line
    inputs["origin"]["seconds_before"] = time.perf_counter() - began
    run = explore(
        **inputs,
        method=method,
        criterion=criterion,
        max_seeds=options.max_seeds,
        revisit=options.revisit,
        shrink=options.shrink,
        coverage_goal=options.coverage_goal,
        batch_size=options.batch_size,
        seed=options.seed,
        out=options.out,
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
