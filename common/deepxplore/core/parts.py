"""Constraints, oracles, criteria and methods as data: found by name, recorded and rebuilt."""

from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import Any

from .errors import InputError

Registry = Mapping[str, Any]
"""The built-in classes of one kind of part, by name. Each is a dataclass of its settings."""
NESTED = {"nested": True}
"""The metadata of a setting that holds further parts of the same kind, or None, by name."""


def look_up(name: Any, registry: Registry, what: str) -> Any:
    if not isinstance(name, str) or name not in registry:
        raise InputError(f"There is no {what} {name!r}. Choose from {', '.join(registry)}.")
    return registry[name]


def setting_names(part: Any) -> set[str]:
    return {field.name for field in fields(part)}


def has_defaults(kind: Any) -> bool:
    """Whether a name alone makes this part."""
    return all((own.default, own.default_factory) != (MISSING, MISSING) for own in fields(kind))


def describe(part: Any, registry: Registry, *, brief: bool = False) -> dict[str, Any]:
    """A part's name and settings. A user's own class is named, but never imported again.

    `brief` leaves out the settings that are too long for its repr, such as one per feature.
    """
    custom = {"name": "custom", "class": type(part).__qualname__}
    if registry.get(part.name) is not type(part):
        return custom
    names = [field.name for field in fields(part) if field.repr or not brief]
    record = {"name": part.name, **{name: getattr(part, name) for name in names}}
    for name in _nested(part):
        members = record[name].items()
        record[name] = {key: own and describe(own, registry, brief=brief) for key, own in members}
        if any(own and own["name"] == "custom" for own in record[name].values()):
            return custom
    return record


def _nested(part: Any) -> list[str]:
    return [field.name for field in fields(part) if field.metadata == NESTED]


def rebuild(config: Mapping[str, Any], registry: Registry) -> Any:
    """The part that `describe` recorded, or None for a user's own class."""
    if config["name"] == "custom":
        return None
    kind, settings = registry[config["name"]], {key: config[key] for key in config if key != "name"}
    for name in _nested(kind):
        settings[name] = {key: own and rebuild(own, registry) for key, own in config[name].items()}
    return kind(**settings)
