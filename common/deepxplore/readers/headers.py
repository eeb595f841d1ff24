"""Whether a table's first full row names its columns, or is a row like the others."""

from collections.abc import Sequence
from itertools import zip_longest

from .cells import is_number


def is_header(first: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    if _counts_up(first):
        # pandas numbers unnamed columns, and years often name them. But 0,1 may be two flags.
        return not any(_counts_up(row) for row in body) or (len(first) > 2 and first[0] == "0")
    columns = [*zip_longest(first, *body, fillvalue="")][: len(first)]
    numeric = [
        own
        for own in columns
        if (cells := [*filter(None, own[1:])]) and 2 * sum(map(is_number, cells)) > len(cells)
    ]
    if any(
        own[0] not in ("", "?", "NA", "NaN", "nan") and not is_number(own[0]) for own in numeric
    ):
        return True
    if _counts_up([own[0] for own in numeric if own[0]]) and len(numeric) < len(first):
        return True
    if numeric or all(map(is_number, first)):
        return False
    return 2 * sum(own[0] in own[1:] for own in columns) <= len(columns)


def _counts_up(cells: Sequence[str]) -> bool:
    if len(cells) < 2 or not all(own.isascii() and own.isdigit() and len(own) < 7 for own in cells):
        return False
    start = int(cells[0])
    is_run = [*map(int, cells)] == [*range(start, start + len(cells))]
    return is_run and (start == 0 or 1900 <= start <= 2100)
