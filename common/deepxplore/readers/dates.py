"""Dates as people write them in cells."""

import re
from collections.abc import Collection
from typing import Literal

from ..spaces.columns import Column

DateOrder = Literal["dmy", "mdy", "ymd", "text"]
"""Of a date that is three numbers. Under "text", cells are never dates."""

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(st|nd|rd|th|\.)?"
_DATE = re.compile(
    r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"((?P<numbers>(\d{4}|\d\d?)(?P<mark>[-/.])\d\d?(?P=mark)(\d{4}|\d\d?))"
    rf"|({_DAY}[- /]?{_MONTH}|{_MONTH}[- ]{_DAY}),?[- /]?(\d\d){{1,2}})"
    r"(?P<time>(,? +|T)\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?"
    r"(?P<zone> ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?))?)?",
    re.IGNORECASE,
)


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell))


def has_zone(cell: str) -> bool:
    return bool((found := _DATE.fullmatch(cell)) and found["zone"])


def parse_date(cell: str, order: DateOrder) -> float | None:
    """Microseconds since 1970, or None. A year of four digits in front overrules the order."""
    if not (found := _DATE.fullmatch(cell)):
        return None
    if found["numbers"] and len((numbers := found["numbers"].split(found["mark"]))[0]) < 4:
        day, month, year = (numbers[order.index(letter)] for letter in "dmy")
        if int(month) > 12 or len(day) > 2 or len(year) < 2:  # pandas would swap them.
            return None
        cell = f"{month}/{day}/{year}{found['time'] or ''}"
    try:
        return Column("date").value(cell)
    except (ValueError, OverflowError):
        return None


def date_orders(cells: Collection[str]) -> list[DateOrder]:
    """The orders that explain most cells, and give different dates. None if they are no dates."""
    dates = [*filter(is_date, cells)]
    if 2 * len(dates) <= len(cells):
        return []
    orders: tuple[DateOrder, ...] = ("mdy", "dmy", "ymd")
    readings = {tuple(parse_date(cell, order) for cell in dates): order for order in orders}
    fewest = min(values.count(None) for values in readings)
    if 2 * fewest > len(dates):
        return []
    return [order for values, order in readings.items() if values.count(None) == fewest]
