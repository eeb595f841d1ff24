"""The method, constraint and criteria of a search, from command-line options."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..api.dataset import Dataset
from ..api.measure import profiles_for
from ..constraints import CONSTRAINTS, Constraint
from ..core.errors import InputError, log
from ..core.seeds import Seeds
from ..core.space import Space
from ..criteria import Criterion, Profile
from ..methods import METHODS, Method
from ..models.base import Model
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


def default_constraint(options: Namespace, method: Method, space: Space) -> Constraint:
    default = method.default_constraint(space)
    constraint = build_constraint(options, default.name)
    constraint.epsilon = options.epsilon or default.epsilon
    return constraint


def dataset_constraint(options: Namespace, method: Method, dataset: Dataset) -> Constraint:
    if dataset.image_shape is not None:
        space = Space.image(*dataset.image_shape)
        if options.constraint is None:
            return default_constraint(options, method, space)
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


def criterion_name(options: Namespace, method: Method) -> str:
    """The criterion to use. Bad settings for it fail here, before any model is loaded."""
    name: str = options.criterion or method.default_criterion.name
    # gen_diff.py cannot leave the threshold out.
    excused = ["k"] * hasattr(method, "k") + ["threshold"] * options.revisit
    criteria_options.check_settings(options, [name], excused)
    if not criteria_options.needs_profile(name):
        criteria_options.build(options, name, None)
    return name


def build_criteria(
    options: Namespace,
    name: str,
    method: Method,
    models: Sequence[Model],
    seeds: Seeds,
    dataset: Dataset | None,
) -> list[Criterion | None]:
    """A criterion per model. Profiles come from files, else the training set, else the seeds."""
    if not criteria_options.needs_profile(name):
        return [criteria_options.build(options, name, None)] * len(models)
    measured = method.profiled(len(models))
    if options.profile is None:
        data = dataset and dataset.find_data(options.data)
        training = dataset.training_inputs(data) if dataset and data else None
        profiles = profiles_for(method, models, seeds, training, options.granularity)
    elif len(options.profile) in (1, len(measured)):
        profiles = dict(zip(measured, map(Profile.load, options.profile), strict=False))
    else:
        raise InputError(f"Give --profile once, or once for each of the {len(measured)} models.")
    return [
        criteria_options.build(options, name, profiles[at]) if at in profiles else None
        for at in range(len(models))
    ]
