"""Texts as seeds: the lines of a file, a table's column, JSON Lines, or a list."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError, reading
from ..core.files import must_exist
from ..core.text import some_of
from ..spaces.text import as_row, chat_text, text_space
from . import limits
from .cells import parse_number
from .files import entry
from .seeds import Seeds, digest
from .sheets import TABLES, frame_sheet, open_sheet
from .tables import decode_text, fold

BUILT_IN = "the built-in prompts"
"""Stands for the seeds where none are given."""
JSON_LINES = (".jsonl", ".ndjson")
_USUAL = ("messages", "text", "sentence", "prompt", "content")
_LABELS = ("label", "labels", "class", "target")
_REMEDY = "Give a text file with one per line, file.csv:column, or JSON Lines."

Columns = dict[str, dict[int, Any]]
"""Cells by column, and then by their line or place."""


def split_column(source: str | Path) -> tuple[Path, str | None]:
    match = re.fullmatch(r"(.+?\.(\w+)):(.+)", str(source))
    if match and f".{match[2].lower()}" in (*TABLES, *JSON_LINES) and not Path(source).exists():
        return Path(match[1]).expanduser(), match[3]
    return Path(source).expanduser(), None


def holds_texts(source: Any) -> bool:
    """Whether it can be nothing else. A plain file of lines might also be a table."""
    if not isinstance(source, str | Path):
        return isinstance(source, list | tuple) and bool(source) and isinstance(source[0], str)
    path, column = split_column(source)
    return column is not None or path.suffix.lower() in JSON_LINES


def built_in_texts() -> list[str]:
    columns = _of_file(Path(__file__).with_name("prompts.jsonl"), None)
    return [*map(_text, columns["text"].values())]


def read_texts(source: Any, column: str | None = None, labels: str | None = None) -> Seeds:
    """`labels` may name a column."""
    name = str(source) if isinstance(source, str | Path) else "the list of texts"
    with reading(name, "texts", _REMEDY):
        if isinstance(source, str | Path) and name != BUILT_IN:
            path, column = split_column(source)
            columns = _of_file(must_exist(path), column)
        elif hasattr(source, "columns"):
            columns = frame_sheet(source).first.reset_index(drop=True).to_dict()
        elif isinstance(source, np.ndarray) and source.dtype.kind in "fiub":
            raise InputError(f"The seeds are numbers, and not texts. {_REMEDY}")
        else:
            columns = _of_records(dict(enumerate(built_in_texts() if name == BUILT_IN else source)))
        cells = columns[_text_column(columns, column, [labels or ""], name)]
        texts = {at: text for at, cell in cells.items() if (text := _text(cell))}
    for at in (at for at in texts if len(texts[at]) > limits.MAX_TEXT_CHARACTERS):
        raise InputError(
            f"Text {at} of {name} has more than the limit of {limits.MAX_TEXT_CHARACTERS:,} "
            "characters. Split it."
        )
    rows, space = [*texts.values()], text_space(max(map(len, texts.values()), default=0))
    seeds = Seeds(
        space,
        [*texts],
        lambda at: as_row(rows[at], space.size),
        name,
        identify=lambda at: digest(as_row(rows[at], len(rows[at]))),
    )
    if not labels or not (found := _named(columns, labels)):
        return seeds
    answers = [str(columns[found[0]].get(at, "")).strip() for at in texts]
    return replace(seeds, labels=np.array(answers), label_column=labels)


def _of_file(path: Path, column: str | None) -> Columns:
    if path.is_dir():
        raise InputError(f"{path} is a folder. {_REMEDY}")
    file = entry(path)
    if file.name.endswith(TABLES) and (column or not file.name.endswith(".txt")):
        import pandas

        sheet = open_sheet(file, header_rows=1)
        pieces = (piece.set_axis(sheet.names, axis=1) for piece in (sheet.first, *sheet.rest(())))
        return pandas.concat(pieces, ignore_index=not sheet.from_text).to_dict()
    text = decode_text(file.read(limits.MAX_TABLE_BYTES), path)
    if file.name.endswith(".json"):
        return _of_records(dict(enumerate([*json.loads(text)[:]])))
    lines = {at: line for at, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()}
    for at in lines if file.name.endswith(JSON_LINES) else ():
        with reading(f"Line {at} of {path}", "JSON", "Give one text, chat or object a line."):
            lines[at] = json.loads(lines[at])
    return _of_records(lines)


def _of_records(records: Mapping[int, Any]) -> Columns:
    """A text and a chat may stand under different keys in one file."""
    columns: Columns = {} if records else {"text": {}}
    for at, record in records.items():
        for key, cell in record.items() if isinstance(record, Mapping) else [("text", record)]:
            columns.setdefault(key, {})[at] = cell
    if "messages" in columns and "text" in columns:
        columns["text"] = dict(sorted((columns["text"] | columns.pop("messages")).items()))
    return columns


def _named(columns: Columns, name: str) -> list[str]:
    return [name] if name in columns else [x for x in columns if fold(x) == fold(name)]


def _text_column(columns: Columns, asked: str | None, labels: Collection[str], name: str) -> str:
    """Unless one is asked for: the only one with a usual name, or the only one with text."""
    if asked:
        fitting = _named(columns, asked)
    else:
        fitting = [x for x in columns if x not in labels and fold(x) not in _LABELS]
        fitting = [x for x in fitting if fold(x) in _USUAL] or [
            x for x in fitting if any(map(_is_wordy, columns[x].values()))
        ]
    if len(fitting) != 1:
        cause = f"has no column {asked!r}" if asked else "does not show which column has the texts"
        raise InputError(f"{name} {cause}. Give FILE:COLUMN, with {some_of([*columns], 8)}.")
    return fitting[0]


def _is_wordy(cell: Any) -> bool:
    return isinstance(cell, list) or (isinstance(cell, str) and parse_number(cell, ".") is None)


def _text(cell: Any) -> str:
    if isinstance(cell, Sequence | np.ndarray) and not isinstance(cell, str):
        if not all(isinstance(turn["content"], str) for turn in cell):
            raise ValueError("a message holds something other than text")
        cell = chat_text([*cell]) if len(cell) else ""
    text = "" if cell is None or cell != cell else str(cell)
    return text.encode().decode() if text.strip() else ""  # It raises on half a surrogate pair.
