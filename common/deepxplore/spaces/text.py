"""Texts, saved in UTF-8. In a batch, each is a row of code points plus one, padded with zeros."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array, any_in_row
from ..core.text import plural
from .base import Space
from .form import Change, Form, Marked

Chat = list[dict[str, str]]


def text_space(longest: int) -> Space:
    """With room for a change to lengthen a text."""
    return Space("text", (2 * longest + 32,), 0.0, float(0x110000), grid=1.0)


def as_row(text: str, width: int) -> Array:
    row = np.zeros(width, np.float32)
    row[: len(text)] = np.frombuffer(text.encode("utf-32-le"), "<u4") + 1
    return row


def as_text(row: Array) -> str:
    return (row[row > 0] - 1).astype("<u4").tobytes().decode("utf-32-le")


def chat_text(messages: Sequence[Mapping[str, str]]) -> str:
    """A chat travels, and is saved, as its JSON."""
    turns = [{"role": turn["role"], "content": turn["content"]} for turn in messages]
    return json.dumps(turns, ensure_ascii=False)


def as_chat(text: str) -> Chat | None:
    with suppress(ValueError, TypeError, KeyError):
        if text.startswith('[{"role": ') and chat_text(messages := json.loads(text)) == text:
            return messages
    return None


def _edits(before: Sequence[str], after: Sequence[str]) -> Iterator[tuple[bool, str, str]]:
    """Both, piece by piece, and whether each piece has changed."""
    for kind, *ends in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        yield kind != "equal", "".join(before[slice(*ends[:2])]), "".join(after[slice(*ends[2:])])


def _word_edits(seed: Array, finding: Array) -> list[tuple[bool, str, str]]:
    return [*_edits(*(re.findall(r"\s+|\S+", as_text(row)) for row in (seed, finding)))]


class TextForm(Form):
    suffix = ".txt"
    constraint = "typing"

    def encode(self, values: Array) -> bytes:
        return as_text(values).encode()

    def decode(self, path: Path) -> Array:
        return as_row(path.read_bytes().decode(), self.space.size)

    def native(self, batch: Array) -> list[Any]:
        return [as_chat(text) or text for text in map(as_text, batch)]

    def reproduced(self, seeds: Array, inputs: Array, again: Array) -> Array:
        return ~any_in_row(inputs != again)

    def distances(self, seed: Array, finding: Array) -> dict[str, float]:
        """In characters that are added, dropped or replaced."""
        words = (_edits(old, new) for changed, old, new in _word_edits(seed, finding) if changed)
        count = sum(max(len(a), len(b)) for word in words for changed, a, b in word if changed)
        return {"l0": count, "l1": float(count), "l2": count**0.5, "linf": float(count > 0)}

    def distance_text(self, distance: Mapping[str, float]) -> str:
        return f"{plural(round(distance['l0']), 'character')} changed"

    has_one_unit = False

    def changes(self, seed: Array, finding: Array, part: str = "") -> list[Change]:
        edits = _word_edits(seed, finding)
        return [("text", repr(old), repr(new)) for changed, old, new in edits if changed]

    def marked(self, seed: Array, finding: Array) -> list[Marked]:
        edits = _word_edits(seed, finding)
        return [[(texts[side], changed) for changed, *texts in edits] for side in (0, 1)]
