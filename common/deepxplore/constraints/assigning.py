"""Decides which constraint each of several inputs gets, and which inputs or columns stay fixed."""

from collections.abc import Callable, Collection
from dataclasses import replace

from ..core.errors import InputError
from ..core.text import some_of
from ..readers.tables import fold
from ..spaces import Space
from .base import Constraint
from .each_photo import bound_to
from .features import Features
from .per_input import PerInput
from .rules import Rule

Default = Callable[[Space], Constraint]
_VECTOR = Space("array", (2,), 0.0, 255.0)


def assign(
    given: Constraint | None,
    default: Default,
    space: Space,
    fixed: Collection[str],
    integers: Collection[str],
) -> tuple[Constraint, list[str]]:
    """The bound constraint, and what the user should know about it.

    Args:
        integers: What a model takes as integers. It stays fixed unless `given` names it.
    """
    known = [*space.parts, *(n for part in space.parts.values() or [space] for n in part.names)]
    folded = set(map(fold, known)) if fixed else set()
    if unknown := [name for name in fixed if fold(name) not in folded]:
        have = f"They have {some_of([*dict.fromkeys(known)], 12) if known else 'no names'}"
        raise InputError(
            f"The seeds have no input or column {unknown[0]!r} to hold fixed. {have}. Correct "
            "--fixed (fixed= in Python)."
        )
    if space.parts:
        return _for_parts(given, default, space, fixed, integers)
    constraint = given or default(space)
    named = _ruled(constraint) | set(map(fold, fixed))
    held = [name for name in integers if fold(name) not in named]
    held = held if isinstance(constraint, Features) else []
    return bound_to(_frozen(constraint, [*fixed, *held]), space), _integer_note(held, "a rule")


def _for_parts(
    given: Constraint | None,
    default: Default,
    space: Space,
    fixed: Collection[str],
    integers: Collection[str],
) -> tuple[Constraint, list[str]]:
    named = dict(given.parts) if isinstance(given, PerInput) else {}
    held, ruled = set(map(fold, fixed)), _ruled(given)
    named |= {name: None for name in space.parts if fold(name) in held}
    ids = [
        name
        for name, part in space.parts.items()
        if name in integers and not (name in named or part.has_pixels or fold(name) in ruled)
    ]
    named |= dict.fromkeys(ids)
    left = {name: part for name, part in space.parts.items() if name not in named}
    if given is None or isinstance(given, PerInput):
        named |= {name: default(part) for name, part in left.items()}
    else:
        named |= dict.fromkeys(left) | _where_it_fits(given, left, space)
    for name, part in space.parts.items():
        if constraint := named[name]:
            constraint = _frozen(constraint, [n for n in part.names if fold(n) in held])
            named[name] = None if _freezes_all(constraint, part) else constraint
    bound = PerInput(named).bind(space)
    listed = ", ".join(f"{name} ({c.name if c else 'fixed'})" for name, c in bound.parts.items())
    return bound, [f"Inputs: {listed}.", *_integer_note(ids, "a constraint in dx.PerInput")]


def _where_it_fits(
    given: Constraint, parts: dict[str, Space], space: Space
) -> dict[str, Constraint]:
    if isinstance(given, Features):
        tables = {name: part for name, part in space.parts.items() if len(part.shape) == 1}
        columns = {name: set(map(fold, part.feature_names)) for name, part in tables.items()}
        if unknown := sorted(_ruled(given).difference(*columns.values())):
            raise InputError(
                f"The seeds have no column {unknown[0]!r} for its rule. Check the name."
            )
        if names := [name for name in parts if name in tables]:
            return {name: _only(given, columns[name]) for name in names}
    errors = {name: _misfit(given, part) for name, part in parts.items()}
    pictures = [name for name, part in parts.items() if part.is_picture]
    # A constraint for pictures refuses a vector but accepts any matrix, so keep it to pictures.
    candidates = pictures if pictures and _misfit(given, _VECTOR) else [*parts]
    if candidates and all(errors[name] for name in candidates):
        raise InputError(f"Input {candidates[0]!r}: {errors[candidates[0]]}")
    return {name: given for name in candidates if not errors[name]}


def _only(features: Features, columns: Collection[str]) -> Features:
    rules = {name: rule for name, rule in features.declared.items() if fold(name) in columns}
    return replace(features, rules=rules)


def _freezes_all(constraint: Constraint, space: Space) -> bool:
    rules = constraint.rules_by_column(space) if isinstance(constraint, Features) else [Rule()]
    return all(rule.frozen for rule in rules)


def _misfit(constraint: Constraint, space: Space) -> InputError | None:
    try:
        constraint.bind(space)
    except InputError as error:
        return error
    return None


def _ruled(constraint: Constraint | None) -> set[str]:
    return set(map(fold, constraint.declared)) if isinstance(constraint, Features) else set()


def _frozen(constraint: Constraint, columns: Collection[str]) -> Constraint:
    if not columns:
        return constraint
    if not isinstance(constraint, Features):
        raise InputError(
            f"The {constraint.name} constraint cannot hold single columns fixed. Use --constraint "
            "features, which also takes --epsilon."
        )
    rules, names = dict(constraint.declared), {fold(name): name for name in constraint.declared}
    for column in columns:
        name = names.setdefault(fold(column), column)
        rules[name] = replace(rules.get(name, Rule()), frozen=True)
    return replace(constraint, rules=rules)


def _integer_note(names: Collection[str], remedy: str) -> list[str]:
    text = (
        f"Held fixed, since a model takes integers there, as for ids or tokens: "
        f"{', '.join(names)}. To let one change, give it {remedy}."
    )
    return [text] if names else []
