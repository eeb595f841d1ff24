"""Records the settings of constraints, oracles and methods, and rebuilds the built-in ones."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any


def describe(part: Any, built_in: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON object for a part. A user's own class is named, but never imported again."""
    if built_in.get(part.name) is not type(part):
        return {"name": "custom", "class": type(part).__qualname__}
    # Not asdict, which takes a second to copy a list of half a million indices.
    config = {field.name: getattr(part, field.name) for field in fields(part)}
    if "rules" in config:
        config["rules"] = {name: vars(rule) for name, rule in config["rules"].items()}
    return {"name": part.name, **config}


def rebuild(config: Mapping[str, Any], built_in: Mapping[str, Any]) -> Any:
    """The part that `describe` recorded, or None for a user's own class."""
    if config["name"] == "custom":
        return None
    return built_in[config["name"]](**{key: config[key] for key in config if key != "name"})
