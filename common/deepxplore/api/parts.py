"""The method, constraint and oracle of a plan, with its settings and every default filled in."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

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
from ..toolkit.dataset import Dataset
from .plan import Plan, flag

_LEAST_REAL_ROWS = 100


def offered(registry: Registry) -> set[str]:
    return {name for kind in registry.values() for name in setting_names(kind)}


def settings_for(
    part: Any, what: str, given: Mapping[str, Any], refusable: Collection[str]
) -> dict[str, Any]:
    """The given settings that the part has. A `refusable` one that it lacks is refused."""
    own = setting_names(part)
    for name in (name for name in given if name in refusable and name not in own):
        raise InputError(f"The {what} does not use {flag(name)}. Leave it out.")
    return {name: value for name, value in given.items() if name in own}


def _from_dataset(kind: Any, dataset: Dataset | None) -> dict[str, Any]:
    names = kind.dataset_settings.items() if dataset else ()
    return {name: getattr(dataset and dataset.defaults, own) for name, own in names}


def choose_method(plan: Plan, dataset: Dataset | None) -> Method:
    if isinstance(plan.method, Method | Mapping):
        return plan.method if isinstance(plan.method, Method) else rebuild(plan.method, METHODS)
    kind = look_up(plan.method, METHODS, "method")
    # A criterion may take what the method does not, such as k.
    exclusive = offered(METHODS) - offered(CRITERIA)
    given = settings_for(kind, f"{kind.name} method", plan.settings, exclusive - {*plan.optional})
    if unused := [name for name in plan.optional if name in exclusive and name not in given]:
        labels = ", ".join(unused).replace("lambda", "λ")
        log.info("The %s method has no use for %s.", kind.name, labels)
    return kind(**_from_dataset(kind, dataset) | given)


def named_constraint(plan: Plan, dataset: Dataset | None) -> Constraint | None:
    """The constraint, unless it is left to the method. This needs neither models nor seeds."""
    if dataset and dataset.image_shape is None:
        return _own_constraint(plan, dataset)
    if isinstance(plan.constraint, Mapping):
        return rebuild(plan.constraint, CONSTRAINTS)
    if isinstance(plan.constraint, Constraint | None):
        return plan.constraint
    if not isinstance(plan.constraint, str):
        raise InputError(f"constraint must be like dx.Lighting(), not {plan.constraint!r}.")
    kind = look_up(plan.constraint, CONSTRAINTS, "constraint")
    given = settings_for(
        kind, f"{kind.name} constraint", plan.settings, offered(CONSTRAINTS) - _takes_later(kind)
    )
    return kind(**_from_dataset(kind, dataset) | given)


def _own_constraint(plan: Plan, dataset: Dataset) -> Constraint:
    own = copy.copy(dataset.constraint(Path(plan.weights) if plan.weights else None))
    assert own is not None
    settings_for(Constraint, f"{dataset.name} constraint", plan.settings, offered(CONSTRAINTS))
    if plan.constraint not in (None, own.name):
        text = "%s uses its own constraint, not %s: %s."
        log.warning(text, dataset.name, plan.constraint, dataset.rule)
    own.epsilon = plan.settings.get("epsilon")
    return own


def default_constraint(plan: Plan, method: Method, space: Space) -> Constraint:
    default = method.default_constraint(space)
    what, refusable = f"{default.name} constraint", offered(CONSTRAINTS) - _takes_later(default)
    return replace(default, **settings_for(default, what, plan.settings, refusable))


def _takes_later(kind: Any) -> set[str]:
    """Settings that turn the features constraint into records."""
    return setting_names(Records) if kind.name == Features.name else set()


def bound_constraint(
    plan: Plan, method: Method, given: Constraint | None, space: Space, models: Sequence[Model] = ()
) -> tuple[Constraint, list[str]]:
    """The constraint for these seeds, and notes. Examined models tell which inputs are integers."""
    integers = dict.fromkeys(
        name for m in models if not m.takes_tables for name in m.integer_inputs
    )
    default = partial(default_constraint, plan, method)
    return assign(given, default, space, plan.fixed, integers)


def for_real_tables(
    plan: Plan, constraint: Constraint, seeds: Seeds, models: Sequence[Model], *, keep_kind: bool
) -> Constraint:
    """Ranges and slopes say little of categories, gaps or trees, so those get `Records`."""
    own = {
        name: plan.settings[name]
        for name in setting_names(Records) - setting_names(Features)
        if name in plan.settings
    }
    if not isinstance(constraint, Features):
        if own or seeds.space.has_text:
            raise InputError(
                f"The {constraint.name} constraint does not suit {seeds.source}, or these options. "
                "Give a table, and leave out --constraint."
            )
        return constraint
    flat = len(seeds) >= _LEAST_REAL_ROWS and not any(model.differentiable for model in models)
    needed = own or seeds.space.has_text or any(model.takes_tables and flat for model in models)
    suits = plan.constraint is None and not plan.dataset and flat
    if not isinstance(constraint, Records) and (needed or suits) and not keep_kind:
        constraint = Records(constraint.declared, epsilon=constraint.epsilon)
    return (replace(constraint, **own) if isinstance(constraint, Records) else constraint).learn(
        seeds
    )


def named_oracle(plan: Plan, dataset: Dataset | None) -> Oracle | None:
    """The oracle, unless it is left to the method or to the models' outputs."""
    if isinstance(plan.oracle, str | Mapping):
        record = {"name": plan.oracle} if isinstance(plan.oracle, str) else plan.oracle
        return rebuild(record, ORACLES)
    if not isinstance(plan.oracle, Oracle | None):
        raise InputError(f"oracle must be like dx.Tolerance(2), not {plan.oracle!r}.")
    if plan.oracle or not dataset:
        return plan.oracle
    if isinstance(plan.tolerance, Mapping):
        raise InputError(f"The {dataset.name} models have one output. Give --tolerance no name.")
    return dataset.oracle(plan.tolerance)
