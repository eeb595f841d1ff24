"""The method, constraint and oracle of a request, with its settings and every default filled in."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..constraints import CONSTRAINTS, Constraint, Features, Records
from ..constraints.assigning import assign
from ..core.errors import InputError, log
from ..core.parts import Registry, look_up, rebuild, setting_names
from ..criteria import CRITERIA
from ..methods import METHODS, Method
from ..models.base import Model
from ..oracles import ORACLES, Oracle
from ..readers.seeds import Seeds
from ..spaces import Space
from ..spec import Request, flag
from ..toolkit.dataset import Dataset

_LEAST_REAL_ROWS = 100


def offered(registry: Registry) -> set[str]:
    return {name for kind in registry.values() for name in setting_names(kind)}


def settings_for(
    part: Any, what: str, given: Mapping[str, Any], refusable: Collection[str]
) -> dict[str, Any]:
    """The given settings that the part has. A `refusable` one that it lacks is refused."""
    known = setting_names(part)
    for name in (name for name in given if name in refusable and name not in known):
        raise InputError(f"The {what} does not use {flag(name)}. Leave it out.")
    return {name: value for name, value in given.items() if name in known}


def _from_dataset(kind: Any, dataset: Dataset | None) -> dict[str, Any]:
    names = kind.dataset_settings.items() if dataset else ()
    return {name: getattr(dataset and dataset.defaults, source) for name, source in names}


def choose_method(request: Request, dataset: Dataset | None) -> Method:
    if isinstance(request.method, Method | Mapping):
        return (
            request.method
            if isinstance(request.method, Method)
            else rebuild(request.method, METHODS)
        )
    kind = look_up(request.method, METHODS, "method")
    # A criterion may take what the method does not, such as k.
    exclusive = offered(METHODS) - offered(CRITERIA)
    given = settings_for(
        kind, f"{kind.name} method", request.settings, exclusive - {*request.optional}
    )
    if unused := [name for name in request.optional if name in exclusive and name not in given]:
        labels = ", ".join(unused).replace("lambda", "λ")
        log.info("The %s method has no use for %s.", kind.name, labels)
    return kind(**_from_dataset(kind, dataset) | given)


def named_constraint(request: Request, dataset: Dataset | None) -> Constraint | None:
    """The constraint, unless it is left to the method. This needs neither models nor seeds."""
    if dataset and dataset.image_shape is None:
        return _dataset_constraint(request, dataset)
    if isinstance(request.constraint, Mapping):
        return rebuild(request.constraint, CONSTRAINTS)
    if isinstance(request.constraint, Constraint | None):
        return request.constraint
    if not isinstance(request.constraint, str):
        raise InputError(f"constraint must be like dx.Lighting(), not {request.constraint!r}.")
    kind = look_up(request.constraint, CONSTRAINTS, "constraint")
    given = settings_for(
        kind, f"{kind.name} constraint", request.settings, offered(CONSTRAINTS) - _takes_later(kind)
    )
    return kind(**_from_dataset(kind, dataset) | given)


def _dataset_constraint(request: Request, dataset: Dataset) -> Constraint:
    constraint = copy.copy(dataset.constraint(Path(request.weights) if request.weights else None))
    assert constraint is not None
    settings_for(Constraint, f"{dataset.name} constraint", request.settings, offered(CONSTRAINTS))
    if request.constraint not in (None, constraint.name):
        text = "%s uses its own constraint, not %s: %s."
        log.warning(text, dataset.name, request.constraint, dataset.rule)
    constraint.epsilon = request.settings.get("epsilon")
    return constraint


def default_constraint(request: Request, method: Method, space: Space) -> Constraint:
    name = space.form.constraint
    default = CONSTRAINTS[name]() if name else method.default_constraint(space)
    what, refusable = f"{default.name} constraint", offered(CONSTRAINTS) - _takes_later(default)
    return replace(default, **settings_for(default, what, request.settings, refusable))


def _takes_later(kind: Any) -> set[str]:
    """Settings that turn the features constraint into records."""
    return setting_names(Records) if kind.name == Features.name else set()


def bound_constraint(
    request: Request,
    method: Method,
    given: Constraint | None,
    space: Space,
    models: Sequence[Model] = (),
) -> tuple[Constraint, list[str]]:
    """The constraint for these seeds, and notes. Examined models tell which inputs are integers."""
    feeds = (feed for m in models if not m.loaded.adapter.takes_tables for feed in m.spec.feeds)
    integers = dict.fromkeys(f.part for f in feeds if f.part and np.dtype(f.dtype).kind in "iub")
    default = partial(default_constraint, request, method)
    return assign(given, default, space, request.fixed, integers)


def for_real_tables(
    request: Request, constraint: Constraint, seeds: Seeds, models: Sequence[Model]
) -> Constraint:
    """Ranges and slopes say little of categories, gaps or trees, so those get `Records`."""
    names = setting_names(Records) - setting_names(Features)
    settings = {name: value for name, value in request.settings.items() if name in names}
    if not isinstance(constraint, Features):
        if settings or seeds.space.has_text:
            raise InputError(
                f"The {constraint.name} constraint does not suit {seeds.source}, or these options. "
                "Give a table, and leave out --constraint."
            )
        return constraint
    no_slope = len(seeds) >= _LEAST_REAL_ROWS and not any(model.gradients for model in models)
    open_choice = request.constraint is None and not request.dataset
    suits = no_slope and (open_choice or any(m.loaded.adapter.takes_tables for m in models))
    if isinstance(constraint, Records):
        return replace(constraint, **settings)
    if settings or seeds.space.has_text or suits:
        return Records(constraint.declared, epsilon=constraint.epsilon, **settings)
    return constraint


def named_oracle(request: Request, dataset: Dataset | None) -> Oracle | None:
    """The oracle, unless it is left to the method or to the models' outputs."""
    if isinstance(request.oracle, str | Mapping):
        record = {"name": request.oracle} if isinstance(request.oracle, str) else request.oracle
        return rebuild(record, ORACLES)
    if not isinstance(request.oracle, Oracle | None):
        raise InputError(f"oracle must be like dx.Tolerance(2), not {request.oracle!r}.")
    if request.oracle or not dataset:
        return request.oracle
    if isinstance(request.tolerance, Mapping):
        raise InputError(f"The {dataset.name} models have one output. Give --tolerance no name.")
    return dataset.oracle(request.tolerance)
