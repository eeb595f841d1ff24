"""Whether a row at the top of a table holds names, units, a title or data."""

from collections.abc import Sequence
from itertools import pairwise, zip_longest

from .cells import is_missing, is_number, parse_number
from .dates import is_date

Row = Sequence[str]
_ROWS_FOR_A_RANGE = 5


class Top:
    """A row, compared with the rows below it.

    Attributes:
        words, values: Its cells above columns of numbers or dates that are not such, and that are.
        recurring: For each other cell that is not missing, whether its column has it again.
    """

    def __init__(self, row: Row, body: Sequence[Row]) -> None:
        self.words: list[str] = []
        self.values: dict[int, str] = {}
        self.recurring: list[bool] = []
        self._row, self._body = row, body
        self._columns = [*zip_longest(row, *body, fillvalue="")][: len(row)]
        for at, (top, *below) in enumerate(self._columns):
            cells = [cell for cell in below if not is_missing(cell, among_numbers=True)]
            if is_missing(top, among_numbers=True):
                continue
            if 2 * sum(map(_is_value, cells or [top])) <= len(cells):
                self.recurring.append(top in cells)
            elif _is_value(top) and (not top.isalpha() or any(map(str.isalpha, cells))):
                self.values[at] = top  # "No" is a value among "yes", and a name above numbers.
            else:
                self.words.append(top)

    @property
    def is_units(self) -> bool:
        # A dash stands for "no unit" as often as for a missing value.
        only_dashes = "-" in self._row and not self.recurring
        return not self.values and (bool(self.words) or only_dashes)

    @property
    def is_data(self) -> bool:
        return not self.words and (bool(self.values) or all(self.recurring))

    def is_header(self) -> bool | None:
        """None if it could be either."""
        if len(self.words) > len(self.values):
            return True
        if _counts_up(numbers := [*self.values.values()]):
            # pandas numbers unnamed columns, and years often name them. But 0,1 may be two flags.
            if self.words or (numbers[0] == "0" and len(numbers) > 3):
                return True
            if any(map(_counts_up, self._rows_below())):
                return None if numbers[0] == "0" and len(numbers) > 2 else False
            return True if any(self._is_outside(at, 0) for at in self.values) else None
        if self.words:
            return True if self._stands_out() else None
        if self.values:
            return None if self._stands_out() and not any(self.recurring) else False
        if 2 * sum(self.recurring) >= len(self.recurring) + any(self.recurring):
            return False
        return None if any(self.recurring) else True

    def _rows_below(self) -> list[Row]:
        return [*zip(*(self._columns[at][1:] for at in self.values), strict=True)]

    def _stands_out(self) -> bool:
        """As wavelengths or years do, above what was measured at each."""
        if _evenly_spaced([*self.values.values()]) and self._body:
            return not any(map(_evenly_spaced, self._rows_below()))
        enough = len(self._body) >= _ROWS_FOR_A_RANGE
        return enough and all(self._is_outside(at, 3) for at in self.values)

    def _is_outside(self, column: int, spans: float) -> bool:
        top, below = _numbers([self._row[column]]), _numbers(self._columns[column][1:])
        if not top or not below:
            return bool(top)
        margin = spans * max(max(below) - min(below), 1)
        return not min(below) - margin <= top[0] <= max(below) + margin


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def _numbers(cells: Row) -> list[float]:
    numbers = (parse_number(cell, "," if "," in cell else ".") for cell in cells)
    return [number for number in numbers if number is not None]


def _evenly_spaced(cells: Row) -> bool:
    steps = {round(after - before, 9) for before, after in pairwise(_numbers(cells))}
    return len(cells) > 2 and len(steps) == 1 and steps != {0}


def _counts_up(cells: Row) -> bool:
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 7 for cell in cells):
        return False
    start = int(cells[0])
    is_run = [*map(int, cells)] == [*range(start, start + len(cells))]
    return is_run and (start == 0 or 1900 <= start <= 2100)
