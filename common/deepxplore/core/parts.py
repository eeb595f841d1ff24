"""Constraints, oracles, criteria and methods as data: found by name, recorded and rebuilt."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any

import numpy as np

from .errors import InputError
from .hashing import data_hash
from .user_code import fixed_attributes

Registry = Mapping[str, Any]
"""The built-in classes of one kind of part, by name. Each is a dataclass of its settings."""
HOLDS_PARTS = {"holds_parts": True}
"""The metadata of a setting that maps names to parts of the same registry, or to None."""


def look_up(name: Any, registry: Registry, what: str) -> Any:
    if not isinstance(name, str) or name not in registry:
        raise InputError(f"There is no {what} {name!r}. Choose from {', '.join(registry)}.")
    return registry[name]


def setting_names(part: Any) -> set[str]:
    return {field.name for field in fields(part)}


def has_defaults(kind: Any) -> bool:
    """Whether a name alone makes this part."""
    return all(
        (field.default, field.default_factory) != (MISSING, MISSING) for field in fields(kind)
    )


def describe(part: Any, registry: Registry, *, brief: bool = False) -> dict[str, Any]:
    """A part's name and settings. A user's own class is named, but never imported again.

    `brief` leaves out the settings that are too long for its repr, such as one per feature.
    """
    part = getattr(part, "recorded", part)  # A wrapper that a run adds is not the user's choice.
    if registry.get(part.name) is not type(part):
        return {**_plain_settings(part), "name": "custom", "class": type(part).__qualname__}
    names = [field.name for field in fields(part) if field.repr or not brief]
    record = {"name": part.name, **{name: getattr(part, name) for name in names}}
    for name in _holders(part):
        record[name] = {
            key: held and describe(held, registry, brief=brief)
            for key, held in record[name].items()
        }
    return record


def _plain_settings(part: Any) -> dict[str, Any]:
    """Numbers and texts as they are, and collections by a short hash."""
    settings = {}
    for name, value in fixed_attributes(part).items():
        if isinstance(value, int | float | str | np.number | np.bool_ | None):
            settings[name] = value
        elif isinstance(value, list | tuple | set | frozenset | dict | range | slice | np.ndarray):
            settings[name] = data_hash(value)[:16]
    return settings


def _holders(part: Any) -> list[str]:
    return [field.name for field in fields(part) if field.metadata == HOLDS_PARTS]


def is_custom(record: Mapping[str, Any], registry: Registry) -> bool:
    """Whether a recorded part is, or holds, a user's own class."""
    if record["name"] == "custom":
        return True
    held = (record.get(name, {}) for name in _holders(registry[record["name"]]))
    return any(is_custom(part, registry) for parts in held for part in parts.values() if part)


def rebuild(config: Mapping[str, Any], registry: Registry, stand_in: Any = None) -> Any:
    """The part that `describe` recorded. A user's own class makes it None, or gets the stand-in."""
    unknown = is_custom(config, registry) if stand_in is None else config["name"] not in registry
    if unknown:
        return stand_in
    kind, settings = registry[config["name"]], {key: config[key] for key in config if key != "name"}
    for name in settings.keys() & _holders(kind):
        settings[name] = {
            k: held and rebuild(held, registry, stand_in) for k, held in config[name].items()
        }
    return kind(**settings)
