"""Carries out a search that the command line asked for."""

import json
import sys
import time
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from ..api.dataset import Dataset, load_dataset
from ..api.explore import explore
from ..core.devices import Hardware, hide_gpus
from ..core.errors import InputError
from ..methods import Method
from ..models.loading import load_models
from ..oracles.base import NonFinite
from ..readers.sources import check_source, load_seeds
from ..runs import layout
from ..runs.run import Run
from .search_parts import (
    build_constraint,
    build_criteria,
    build_method,
    criterion_name,
    dataset_constraint,
    default_constraint,
)


def _dataset_inputs(options: Namespace, method: Method, dataset: Dataset) -> dict[str, Any]:
    # Cheap checks come first: loading the models imports TensorFlow.
    if dataset.model_count and (options.target or 0) >= dataset.model_count:
        *others, last = map(str, range(dataset.model_count))
        raise InputError(
            f"-t must name a model: {', '.join(others)} or {last}, not {options.target}."
        )
    constraint = dataset_constraint(options, method, dataset)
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
    check_source(options.seeds)
    models = load_models(
        options.models, options.preprocess, options.output, allow_code=options.allow_code
    )
    seeds = load_seeds(options.seeds, models=models, ignore_columns=options.ignore_columns)
    return {
        "models": models,
        "seeds": seeds,
        "constraint": constraint or default_constraint(options, method, seeds.space),
        "oracle": NonFinite() if options.oracle == "nonfinite" else None,
        "tolerance": options.tolerance,
        "origin": {},
    }


def search(options: Namespace, *, resume: bool = False) -> int:
    # What Ray or a model prints must not end up in the JSON.
    with redirect_stdout(sys.stderr if options.json else sys.stdout):
        run = _explore(options, resume)
    return show(run, options)


def _explore(options: Namespace, resume: bool) -> Run:
    began = time.perf_counter()
    if not resume:
        layout.check_new_folder(options.out and Path(options.out))
    dataset = load_dataset(options.dataset) if options.dataset else None
    method = build_method(options, dataset)
    name = criterion_name(options, method)
    if options.device == "cpu":
        hide_gpus()
    hardware = Hardware(options.device, options.workers, options.ray_address)
    hardware.check()
    inputs = _dataset_inputs(options, method, dataset) if dataset else _own_inputs(options, method)
    inputs["origin"]["command"] = options.command_line
    inputs["origin"]["request"] = {"folder": str(Path.cwd())}
    inputs["origin"]["seconds_before"] = time.perf_counter() - began
    return explore(
        **inputs,
        method=method,
        criterion=build_criteria(options, name, method, inputs["models"], inputs["seeds"], dataset),
        max_seeds=options.max_seeds,
        revisit=options.revisit,
        shrink=dataset.defaults.shrink if dataset and options.shrink is None else options.shrink,
        coverage_goal=options.coverage_goal,
        batch_size=options.batch_size,
        seed=options.seed,
        out=options.out,
        resume=resume,
        progress=True,
        time_limit=options.time_limit,
        **vars(hardware),
    )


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
