"""Tells a table's inputs from its label and id columns, and matches them to the models' names."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from ..core.errors import InputError
from ..core.text import loose, some_of
from ..models.adapters.tabular.base import Tabular
from ..models.loading import Loaded
from ..readers.choosing import match
from ..readers.sheets import Sheet
from ..readers.tables import fold
from .reading import Consumer, Reading

_LABEL = re.compile(r"labels?|class|target|y|outcome")
_ID = re.compile(r"(.+_)?id|index|row|name|file_?name|file|path|unnamed:_[\d.]+")
SAMPLE_ROWS = 200


def column_names(sheet: Sheet, models: Sequence[Consumer], reading: Reading) -> tuple[str, ...]:
    """Names in place of the table's. Without a header, a model's names go by position."""
    header, given = sheet.names, tuple(reading.columns)
    if given and (len(given) != len(header) or len({*map(fold, given)}) < len(header)):
        raise InputError(
            f"{sheet.source} has {len(header)} columns. Give --columns as many distinct names."
        )
    names = max((model.columns for model in models), key=len, default=())
    fits = names and not {*names} <= {*header} and len(header) - len(names) in (0, 1)
    if given or sheet.has_header or not fits:
        return given
    label = reading.label_column
    return (*names, label if label and "." not in label else "label")[: len(header)]


def existing(names: Collection[str], sheet: Sheet, use: str) -> set[str]:
    found = match([*names], sheet.names)
    if None in found:
        name = [*names][found.index(None)]
        raise InputError(f"{sheet.source} has no column {name!r} to {use}. Check the name.")
    return {*filter(None, found)}


def _tabular(model: Consumer) -> Tabular | None:
    adapter = model.adapter if isinstance(model, Loaded) else None
    return adapter if isinstance(adapter, Tabular) else None


def exported_codes(models: Sequence[Consumer]) -> dict[str, Sequence[Any]]:
    """Beside a converted model of trees, the boosters' categories, as that takes their codes."""
    exports = [m for m in models if m.input_shape and m.takes_missing and not _tabular(m)]
    boosters = [m.categories for m in models if (adapter := _tabular(m)) and adapter.codes]
    if not exports or not boosters or any(other != boosters[0] for other in boosters):
        return {}
    return {loose(name): categories for name, categories in boosters[0].items()}


def named_columns(sheet: Sheet, models: Sequence[Consumer]) -> list[str]:
    """Those that the models name and read, in the first one's order."""
    header, chosen = sheet.names, list[str]()
    all_named = all(model.columns for model in models)
    for model in models:
        adapter = _tabular(model)
        unread = adapter.unread if adapter and all_named else ()
        names = [name for name in model.columns if name not in unread]
        found = match(names, header)
        if missing := [name for name, column in zip(names, found, strict=True) if column is None]:
            raise InputError(
                f"Model {model.name} takes {some_of(names, 12)}, but {sheet.source} lacks "
                f"{some_of(missing, 12)}. It has {some_of(header, 12)}. Name them alike."
            )
        chosen += filter(None, found)
    return [*dict.fromkeys(chosen)]


def unnamed_choices(
    sheet: Sheet, text: set[str], ignore: Collection[str], kept: Collection[str]
) -> list[list[str]]:
    """The sets of columns that may be the inputs, the likeliest first. Those in `text` are out."""

    def is_binary(name: str) -> bool:
        sample = sheet.first[name].head(SAMPLE_ROWS)
        return bool(sample.nunique() <= 2 < len(sample))

    header = sheet.names
    ignored = existing(ignore, sheet, "ignore")
    left = [name for name in header if name not in ignored]
    usual = {name for name in left if _LABEL.fullmatch(fold(name)) or _ID.fullmatch(fold(name))}
    # "y" may be a coordinate and "store_id" a feature, so the models' width decides.
    doubtful = {
        n for n in usual if (fold(n) == "y" and not is_binary(n)) or fold(n).endswith("_id")
    }
    drops = [usual - {*kept}, usual - doubtful - {*kept}]
    drops += [usual, usual | {*kept}] if kept else []  # The models may do without a kept column.
    choices = [[n for n in left if n not in dropped and n not in text] for dropped in drops]
    last = header[-1]
    if not sheet.has_header and len(header) > 2 and last in choices[0] and is_binary(last):
        choices.append(choices[0][:-1])  # Labels tend to come last.
    return choices


def fitting(choices: Sequence[list[str]], width: int | None, sheet: Sheet) -> list[str]:
    for choice in choices:
        if choice and width in (None, len(choice)):
            return choice
    if width is None:
        raise InputError(f"{sheet.source} has only label and id columns. Add the models' inputs.")
    left_out = [name for name in sheet.names if name not in choices[0]]
    leaving = f", leaving out {some_of(left_out, 12)}" if left_out else ""
    raise InputError(
        f"The models take inputs of shape ({width},), but {sheet.source} has shape "
        f"({len(choices[0])},): {some_of(choices[0], 12)}{leaving}. Choose the inputs with "
        "--ignore-columns and --keep-columns, or add the missing ones."
    )
