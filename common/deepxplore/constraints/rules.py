"""What may happen to one column, and the file that declares it for each."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ..core.errors import InputError, reading
from ..core.files import must_exist
from ..readers.cells import parse_number
from ..readers.files import entry
from ..readers.tables import Table, decode_text, fold

_DIRECTIONS = ("both", "increase", "decrease")
_REMARKS = ("comment", "comments", "description", "note", "notes", "remark", "remarks")
_NAME_COLUMNS = ("name", "column", "feature")


@dataclass(frozen=True)
class Rule:
    """What may happen to one column. Whatever is left open follows the seeds' own values.

    Attributes:
        direction: "both", "increase" or "decrease".
        group: Columns with the same group are one-hot: exactly one of them is 1.
    """

    frozen: bool = False
    min: float | None = None
    max: float | None = None
    integer: bool | None = None
    direction: str = "both"
    group: str | None = None


def _convert(key: str, value: Any, decimal: str | None) -> Any:
    if key == "group" and isinstance(value, str | int):
        return fold(str(value))
    if key == "direction":
        if fold(str(value)) not in _DIRECTIONS:
            raise ValueError(f"direction must be one of {', '.join(_DIRECTIONS)}, not {value!r}")
        return fold(value)
    number = parse_number(str(value), decimal if isinstance(value, str) else ".")
    if key in ("min", "max") and number is not None and not isinstance(value, bool):
        return number
    if key in ("frozen", "integer") and number in (0, 1):
        return bool(number)
    wanted = {"min": "a number", "max": "a number", "group": "a name"}.get(key, "true or false")
    raise ValueError(f"{key} must be {wanted}, not {value!r}")


def _make_rule(name: str, settings: Any, source: str, decimal: str | None = ".") -> Rule:
    known = [field.name for field in fields(Rule)]
    try:
        settings = vars(settings) if isinstance(settings, Rule) else settings
        if not isinstance(settings, Mapping):
            raise ValueError(f'its settings must be like {{"frozen": true}}, not {settings!r}')
        given = {
            fold(str(key)): value for key, value in settings.items() if value not in (None, "")
        }
        given = {key: value for key, value in given.items() if key not in _REMARKS}
        if (ends := given.pop("range", None)) is not None:
            if not isinstance(ends, list | tuple) or len(ends) != 2:
                raise ValueError(f"range must be two numbers, not {ends!r}")
            given.update(min=ends[0], max=ends[1])
        if unknown := [key for key in given if key not in known]:
            raise ValueError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        rule = Rule(**{key: _convert(key, value, decimal) for key, value in given.items()})
        if rule.min is not None and rule.max is not None and rule.min > rule.max:
            raise ValueError(f"min {rule.min:g} is above max {rule.max:g}")
        if rule.group and (rule.direction != "both" or rule.min or rule.max not in (None, 1)):
            raise ValueError("a one-hot column takes no direction or range")
    except ValueError as error:
        raise InputError(f"{source}, feature {name!r}: {error}. Correct that entry.") from error
    return rule


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for name, value in pairs:
        if name in settings:
            raise ValueError(f"{name!r} is declared twice")
        settings[name] = value
    return settings


def load_rules(source: Mapping[str, Any] | str | Path) -> dict[str, Rule]:
    """From a dict, a CSV file (a row per feature), or JSON or TOML (an entry per feature)."""
    if not isinstance(source, str | Path):
        return {str(name): _make_rule(name, rule, "The rules") for name, rule in source.items()}
    path = Path(source)
    file = entry(must_exist(path))
    decimal: str | None = "."
    with reading(path, "a features file", "docs/own-models.md shows the format."):
        if file.name.endswith(".toml"):
            rules = tomllib.loads(decode_text(file.read(2**26), path))
        elif file.name.endswith(".json"):
            text = decode_text(file.read(2**26), path)
            rules = json.loads(text, object_pairs_hook=_without_repeats)
        else:
            table = Table(file, _NAME_COLUMNS, totals=False)
            key = table.header[table.column(next(n for n in _NAME_COLUMNS if n in table))]
            cells = (map(str.strip, row) for _, row in table.rows())
            rows = [dict(zip(table.header, row, strict=True)) for row in cells]
            rules = _without_repeats([(row.pop(key), row) for row in rows])
            decimal = table.decimal or None
        if not isinstance(rules, dict):
            raise ValueError("it must map column names to their settings")
    if not rules:
        raise InputError(f"{path} declares no features. Add a row for each, or leave the file out.")
    return {name: _make_rule(name, rule, str(path), decimal) for name, rule in rules.items()}
