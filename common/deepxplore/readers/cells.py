"""Numbers as people write them in cells."""

import math
import re
from collections.abc import Iterable

# What pandas takes for a missing value. Among categories, "none" and "Na" are words like others.
_MISSING_IN_PANDAS = {"", "NA", "N/A", "n/a", "#N/A", "#NA", "#N/A N/A", "<NA>", "None"}
_MISSING_IN_PANDAS |= {"NaN", "nan", "-NaN", "-nan", "NULL", "null"}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "<na>", "nat"}
_MISSING_AMONG_NUMBERS = {"?", "-", "."}
_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SPACED = re.compile(r"(?<=\d)[ \u00a0\u202f'\u2019](?=\d{3}(?!\d))")
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?"),
}


def parse_number(cell: str, decimal: str | None) -> float | None:
    """The cell's finite value under this decimal mark, or None.

    With the mark unknown, "1,234" is refused. So is "1.234" among decimal commas: either could
    be off by a factor of 1,000.
    """
    text = cell.strip()
    if not text.isdigit() and (decimal == "," or not _PLAIN.fullmatch(text)):
        if text.lower() in _TRUTH:
            return _TRUTH[text.lower()]
        text = _SPACED.sub("", text.replace("\u2212", "-"))
        if _EITHER.fullmatch(text) and (decimal is None or (decimal == "," and "." in text)):
            return None
        mark = decimal or "."
        if _GROUPED[mark].fullmatch(text):
            text = text.replace("," if mark == "." else ".", "")
        text = text.replace(mark, ".")
    if not _PLAIN.fullmatch(text):
        return None
    value = float(text)
    return value if math.isfinite(value) else None


def is_missing(cell: str, *, among_numbers: bool = False) -> bool:
    return cell.lower() in _MISSING or (among_numbers and cell in _MISSING_AMONG_NUMBERS)


def is_missing_category(cell: str) -> bool:
    return cell in _MISSING_IN_PANDAS


def is_number(cell: str) -> bool:
    return any(parse_number(cell, mark) is not None for mark in ".,")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that unambiguous cells use; a comma wins, as it is never a default."""
    dot_seen = False
    for cell in cells:
        text = cell.strip()
        if ("," in text or "." in text) and not _EITHER.fullmatch(text):
            with_dot, with_comma = (parse_number(text, mark) is not None for mark in ".,")
            if with_comma and not with_dot:
                return ","
            dot_seen |= with_dot
    return "." if dot_seen else None
