"""Tells a table's inputs from its label and id columns, and matches them to the models' names."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..core.errors import InputError
from ..core.text import loose, some_of
from .sheets import Sheet
from .tables import fold

_LABEL = re.compile(r"labels?|class|target|y|outcome")
_ID = re.compile(r"(.+_)?id|index|row|name|file_?name|file|path|unnamed:_[\d.]+")


@dataclass(frozen=True)
class Wanted:
    """What the user and the models say of a table's columns.

    Attributes:
        header: Names for a table that has none.
        named: For each model that names its columns, those.
        width: How many columns the models take, for those that say only that.
        categories: By column, those that a model was fitted on.
        takes_text: Given a few rows of the numeric columns alone, whether the models need the rest.
        refuses_missing: The name of a model that cannot take a missing value, if there is one.
    """

    ignore: Collection[str] = ()
    keep: Collection[str] = ()
    labels: str | None = None
    header: Sequence[str] = ()
    named: Mapping[str, Sequence[str]] = field(default_factory=dict)
    width: int | None = None
    categories: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    takes_text: Callable[[Any], bool] = lambda numbers: False
    refuses_missing: str = ""


def column_names(sheet: Sheet, wanted: Wanted) -> tuple[list[str], list[str]]:
    """The header, and a note if it is a guess. Without one, a model's names go by position."""
    header = [*sheet.first.columns]
    if wanted.header:
        if len(wanted.header) != len(header) or len({*map(fold, wanted.header)}) < len(header):
            raise InputError(
                f"{sheet.source} has {len(header)} columns. Give --columns as many distinct names."
            )
        return [*wanted.header], []
    names = max(wanted.named.values(), key=len, default=())
    spare = len(header) - len(names)
    if sheet.has_header or not names or {*names} <= {*header} or spare not in (0, 1):
        return header, []
    label = wanted.labels if wanted.labels and "." not in wanted.labels else "label"
    header = [*names, label][: len(header)]
    return header, [
        f"{sheet.source} has no header, so its columns are taken to be {some_of(header, 30)}. "
        "--columns names them otherwise."
    ]


def match(names: Sequence[str], header: Sequence[str]) -> list[str | None]:
    """The column of each name. Case and punctuation count only where they must."""
    exact, by_loose = set(header), dict[str, list[str]]()
    for own in header:
        by_loose.setdefault(loose(own), []).append(own)
    alike = (by_loose.get(loose(name), []) for name in names)
    return [
        name if name in exact else own[0] if len(own) == 1 else None
        for name, own in zip(names, alike, strict=True)
    ]


def _existing(names: Collection[str], header: Sequence[str], source: str, use: str) -> set[str]:
    found = match([*names], header)
    for name in (name for name, own in zip(names, found, strict=True) if own is None):
        raise InputError(f"{source} has no column {name!r} to {use}. Check the name.")
    return {own for own in found if own}


def named_columns(header: Sequence[str], wanted: Wanted, source: str) -> list[str]:
    """Those that the models name, in the first one's order, and those to keep."""
    chosen: list[Any] = []
    for model, names in wanted.named.items():
        found = match(names, header)
        if missing := [name for name, own in zip(names, found, strict=True) if own is None]:
            raise InputError(
                f"Model {model} takes {some_of(names, 12)}, but {source} lacks "
                f"{some_of(missing, 12)}. It has {some_of(header, 12)}. Name them alike."
            )
        chosen += found
    kept = _existing(wanted.keep, header, source, "keep")
    return [*dict.fromkeys([*chosen, *(name for name in header if name in kept)])]


def unnamed_choices(
    header: Sequence[str], text: set[str], binary: set[str], wanted: Wanted, sheet: Sheet
) -> list[list[str]]:
    """The sets of columns that may be the inputs, the likeliest first. Those in `text` are out."""
    ignored = _existing(wanted.ignore, header, sheet.source, "ignore")
    kept = _existing(wanted.keep, header, sheet.source, "keep")
    left = [name for name in header if name not in ignored]
    usual = {name for name in left if _LABEL.fullmatch(fold(name)) or _ID.fullmatch(fold(name))}
    # "y" may be a coordinate and "store_id" a feature, so the models' width decides.
    doubtful = {n for n in left if (fold(n) == "y" and n not in binary) or fold(n).endswith("_id")}
    drops = [usual | text, (usual - doubtful) | text]
    choices = [[n for n in left if n in kept or n not in dropped] for dropped in drops]
    if not sheet.has_header and header[-1] in choices[0]:  # Labels tend to come last.
        choices += [choices[0][:-1]] * (header[-1] in binary and len(header) > 2)
    return choices


def fitting(
    choices: Sequence[list[str]], width: int | None, source: str, others: Collection[str]
) -> list[str]:
    for choice in choices:
        if choice and width in (None, len(choice)):
            return choice
    if width is None:
        raise InputError(f"{source} has only label and id columns. Add the models' inputs.")
    left_out = [name for name in others if name not in choices[0]]
    raise InputError(
        f"The models take inputs of shape ({width},), but {source} has shape ({len(choices[0])},): "
        f"{some_of(choices[0], 12)}{f', leaving out {some_of(left_out, 12)}' * bool(left_out)}. "
        "Choose the inputs with --ignore-columns and --keep-columns, or add the missing ones."
    )
