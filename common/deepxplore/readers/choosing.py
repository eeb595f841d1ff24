"""Matches the names that users and models give to a table's columns."""

from collections.abc import Sequence

from ..core.text import loose


def match(names: Sequence[str], header: Sequence[str]) -> list[str | None]:
    """The column of each name. Case and punctuation count only where they must."""
    exact, by_loose = set(header), dict[str, str | None]()
    for column in header:
        by_loose[loose(column)] = None if loose(column) in by_loose else column
    return [name if name in exact else by_loose.get(loose(name)) for name in names]
