"""Turns a table's columns into float64 and a `Column` each, a piece of the table at a time."""

import datetime
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..spaces.columns import Column, restored
from .cells import is_missing, is_missing_category, is_number, parse_number
from .dates import DateOrder, date_orders, has_zone, is_date, parse_date
from .sheets import Sheet


class UnreadableCellError(ValueError):
    def __init__(self, row: int) -> None:
        self.row = row


class Encoder:
    """The first piece decides what a column is.

    Args:
        known: The categories that a model was fitted on. Cells take their spelling.
        keeps_words: Whether yes and no stay text. Otherwise they are 1 and 0.
        codes: A booster's categories, if they are to be numbered as it numbers them.
        dates: How dates are written. By default the cells must show that.
        padded: Whether other categories start with a space, as pandas reads them after ", ".
    """

    def __init__(
        self,
        sheet: Sheet,
        name: str,
        *,
        known: Sequence[Any] = (),
        keeps_words: bool = False,
        codes: Sequence[Any] = (),
        dates: DateOrder | None = None,
        padded: bool = False,
    ) -> None:
        self._padding = " " if padded else ""
        self.name, self._source = name, sheet.source
        self._decimal, self._from_text = sheet.decimal, sheet.from_text
        self.date_orders: list[DateOrder] = []
        words = [cell for cell in known if not isinstance(cell, int | float | None)]
        self._spellings = {str(cell).strip(): cell for cell in words}
        self._exact = {*words}
        self._order = {cell: code for code, cell in enumerate(codes)}
        self._codes: dict[Any, int] = {}
        self._whole = True
        self.kind, self._dtype = self._infer(sheet.first[name], keeps_words, dates)
        if codes and self.kind != "category":
            self.kind, self._dtype = "category", "object"
        self._spellings |= {_spelling(cell): cell for cell in codes}

    def _infer(self, first: Any, keeps_words: bool, dates: DateOrder | None) -> tuple[Any, str]:
        dtype = str(first.dtype)
        if dtype == "category":
            self._codes = {_plain(cell): code for code, cell in enumerate(first.cat.categories)}
            return "category", "ordered" if first.cat.ordered else dtype
        if first.dtype.kind in "biufMm" and not (self._spellings and first.dtype.kind in "iuf"):
            return {"b": "boolean", "M": "date", "m": "date"}.get(first.dtype.kind, "number"), dtype
        distinct = first.dropna().unique()[:2000]
        if len(distinct) and all(type(cell) is datetime.date for cell in distinct):
            self.date_orders = ["ymd"]
            return "date", "date"
        cells = {str(cell).strip() for cell in distinct}
        cells = {cell for cell in cells if not is_missing(cell, among_numbers=True)}
        words = {cell.lower() for cell in cells}
        if self._spellings or (keeps_words and words and words <= {"yes", "no"}):
            return "category", "object"
        if words and words <= {"true", "false"} and keeps_words:
            return "boolean", "bool"
        if (
            keeps_words
            and cells
            and not self._from_text
            and isinstance(first.dropna().iloc[0], str)
        ):
            return "category", "object"
        if _mostly_numbers(cells):
            return "number", ""
        if dates != "text" and (orders := date_orders(cells)):
            self.date_orders, self._example = (
                [dates] if dates else orders,
                min(filter(is_date, cells)),
            )
            return "date", "datetime64[us, UTC]" if any(map(has_zone, cells)) else "datetime64[us]"
        return "category", "object"

    def encode(self, cells: Any) -> Array:
        import pandas

        if self.kind == "date" and cells.dtype.kind in "Mm":
            rounded = cells.dt.as_unit("us")
            if (rounded != cells)[cells.notna()].any():
                raise self._inexact("parts of a microsecond", "round them")
            return np.where(cells.isna(), np.nan, rounded.array.asi8)
        if self.kind != "category" and cells.dtype.kind in "biuf":
            values = cells.to_numpy(np.float64, na_value=np.nan)
            self._whole &= cells.dtype.kind != "f"
            if cells.dtype.kind in "iu":
                self._check_exact(cells[np.abs(values) >= 2**53].tolist())
            if (beyond := np.isinf(values)).any():
                raise UnreadableCellError(int(beyond.argmax()))
            return values
        codes, distinct = pandas.factorize(cells)
        parse = {"category": self._category, "date": self._date}.get(self.kind, self._number)
        parsed = [parse(cell) for cell in distinct.tolist()]
        if None in parsed:
            raise UnreadableCellError(int(np.argmax(codes == parsed.index(None))))
        return np.array([*parsed, np.nan], float)[codes]

    def _inexact(self, what: str, remedy: str) -> InputError:
        return InputError(
            f"{self._source}: column {self.name!r} holds {what}, which would not reach the models "
            f"as they are. Leave it out with --ignore-columns, or {remedy}."
        )

    def _check_exact(self, numbers: Sequence[int]) -> None:
        if any(float(number) != number for number in numbers):
            raise self._inexact("whole numbers over 2**53", "store them as floats or as text")

    def _number(self, cell: Any) -> float | None:
        text = str(cell).strip()
        if is_missing(text, among_numbers=True):
            self._whole = False
            return np.nan
        value = parse_number(text, self._decimal)
        if value is not None and abs(value) >= 2**53 and text.lstrip("-").isdecimal():
            self._check_exact([int(text)])
        self._whole &= value is not None and value.is_integer() and not text.endswith((".0", ",0"))
        return value

    def _date(self, cell: Any) -> float | None:
        if is_missing(text := str(cell).strip(), among_numbers=True):
            return np.nan
        if len(self.date_orders) > 1:
            raise InputError(
                f"{self._source}: column {self.name!r} holds dates such as {self._example!r}, in "
                f"which day and month are unclear. Give --dates {' or '.join(self.date_orders)}, "
                "or --dates text if they are no dates."
            )
        return parse_date(text, self.date_orders[0])

    def _category(self, cell: Any) -> float:
        cell, text = _plain(cell), str(cell).strip()
        spelling = text if text in self._spellings else _spelling(text)
        if self._dtype == "object" and cell not in self._exact and spelling in self._spellings:
            cell = self._spellings[spelling]
        elif self._from_text and cell not in self._exact:
            # A model that knows its categories, and not this one, took "?" for a missing value.
            if is_missing_category(text) or (self._spellings and text == "?"):
                return np.nan
            cell = self._padding + text
        return self._codes.setdefault(cell, len(self._codes))

    def finish(self, values: Array) -> Column:
        """Sorts the categories, and renumbers `values` in place, so that row order has no say."""
        categories = [*self._codes]
        if self._order or (self.kind == "category" and self._dtype == "object"):
            categories = [*self._order, *sorted(self._codes.keys() - self._order.keys(), key=str)]
            places = {cell: place for place, cell in enumerate(categories)}
            ranks = np.array([*(places[cell] for cell in self._codes), np.nan])
            values[:] = ranks[np.nan_to_num(values, nan=-1).astype(int)]
        dtype = self._dtype or ("int64" if self._whole else "float64")
        if all(isinstance(cell, str | int | float) for cell in categories):
            return Column(self.kind, dtype, categories, coded=bool(self._order))
        kind = next(
            type(one).__name__ for one in categories if not isinstance(one, str | int | float)
        )
        with suppress(KeyError, ValueError, ArithmeticError):
            if all(restored(str(cell), kind) == cell for cell in categories):
                return Column(self.kind, dtype, [*map(str, categories)], cells=kind)
        raise self._inexact(f"values of the type {kind}", "store them as text")


class BlankEncoder(Encoder):
    """For a column whose cells are not to be stored."""

    def _infer(self, first: Any, keeps_words: bool, dates: DateOrder | None) -> tuple[Any, str]:
        return "number", "float64"

    def encode(self, cells: Any) -> Array:
        return np.full(len(cells), np.nan)


def _plain(cell: Any) -> Any:
    return cell.item() if isinstance(cell, np.generic) else cell


def _spelling(cell: Any) -> str:
    """A column with gaps has 3.0 where a model knows 3."""
    return str(cell).strip().removesuffix(".0")


def _mostly_numbers(cells: Collection[str]) -> bool:
    """A stray word among numbers is then refused, and does not make categories of them all."""
    numbers = [cell for cell in cells if is_number(cell)]
    has_digits = any(not cell.isalpha() for cell in numbers)
    return len(numbers) == len(cells) or (has_digits and 2 * len(numbers) >= len(cells))
