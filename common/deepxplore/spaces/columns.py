"""A table's cells travel as float64. These types turn them back into what the user had."""

import datetime
import decimal
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ..core.arrays import Array


@dataclass(frozen=True)
class Column:
    """A category is its place in `categories`, a date is microseconds since 1970, a duration is a
    date of that many microseconds, and NaN is missing.

    Attributes:
        dtype: The pandas type in which a model gets it.
        cells: The Python type that categories stand for, if JSON holds them only as text.
        coded: Whether the places of the categories are a booster's codes, which its export takes.
        withheld: Whether it is in the rows only to be reported on, and no model gets it.
    """

    kind: Literal["number", "boolean", "category", "date"] = "number"
    dtype: str = "float64"
    categories: Sequence[Any] = ()
    cells: str = ""
    coded: bool = False
    withheld: bool = False

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def _category_type(self) -> Any:
        import pandas

        return pandas.CategoricalDtype([*self._objects[:-1]], ordered=self.dtype == "ordered")

    @cached_property
    def _objects(self) -> Array:
        cells = [restored(one, self.cells) if self.cells else one for one in self.categories]
        return np.array([*cells, np.nan], object)

    @property
    def is_duration(self) -> bool:
        return self.dtype.startswith("timedelta")

    def categorical(self, values: Array) -> Any:
        """With all the categories, whichever of them these values hold."""
        import pandas

        codes = np.nan_to_num(values, nan=-1).astype(int)
        return pandas.Series(pandas.Categorical.from_codes(codes, dtype=self._category_type))

    def series(self, values: Array) -> Any:
        import pandas

        if self.kind == "category":
            if self.dtype in ("category", "ordered"):
                return self.categorical(values)
            codes = np.nan_to_num(values, nan=-1).astype(int)
            return pandas.Series(self._objects[codes], dtype=self.dtype)
        if self.kind == "date":
            unit = "timedelta64[us]" if self.is_duration else "datetime64[us]"
            ticks = np.nan_to_num(values).astype("int64").astype(unit)
            dates = pandas.Series(ticks).mask(np.isnan(values))
            if self.dtype == "date":
                return dates.dt.date
            zone = getattr(pandas.api.types.pandas_dtype(self.dtype), "tz", None)
            return (dates.dt.tz_localize("UTC") if zone else dates).astype(self.dtype)
        fits = self.dtype.lower().startswith("float") or (values == np.rint(values)).all()
        nullable = self.dtype[0].isupper() or self.dtype == "boolean"
        fits = fits or (nullable and not (values % 1 > 0).any())
        return pandas.Series(values).astype(self.dtype if fits else "float64")

    def cell(self, value: float) -> Any:
        """As JSON has it."""
        if value != value:
            return None
        if self.kind == "number":
            return int(value) if value % 1 == 0 and abs(value) < 2**63 else float(value)
        if self.kind == "date":
            moment = self.series(np.array([value]))[0]
            return str(moment) if self.is_duration else moment.isoformat().removesuffix("T00:00:00")
        return self.categories[int(value)] if self.kind == "category" else bool(value)

    def value(self, cell: Any) -> float:
        """The inverse of `cell`."""
        if cell is None:
            return np.nan
        if self.kind == "date":
            import pandas

            moment = pandas.Timedelta(cell) if self.is_duration else pandas.Timestamp(cell)
            return float(moment.as_unit("us").asm8.astype("int64"))
        return float(self._codes[cell] if self.kind == "category" else cell)

    def text(self, value: float) -> str:
        if (cell := self.cell(value)) is None:
            return "missing"
        return f"{cell:.12g}" if isinstance(cell, float) else str(cell).strip()

    def to_config(self) -> dict[str, Any]:
        config = {"kind": self.kind, "dtype": self.dtype, "categories": [*self.categories]}
        rare = {"cells": self.cells, "coded": self.coded, "withheld": self.withheld}
        return config | {name: value for name, value in rare.items() if value}


def restored(text: str, kind: str) -> Any:
    """The inverse of `str`, for cells of the type with this name."""
    import pandas

    if kind == "Interval":
        left, right = (
            int(end) if end.lstrip("-").isdigit() else float(end) for end in text[1:-1].split(", ")
        )
        closed = {"(]": "right", "[)": "left", "[]": "both", "()": "neither"}[text[0] + text[-1]]
        return pandas.Interval(left, right, closed)
    parsers: dict[str, Any] = {
        "date": datetime.date.fromisoformat,
        "time": datetime.time.fromisoformat,
        "Decimal": decimal.Decimal,
        "Timestamp": pandas.Timestamp,
        "Timedelta": pandas.Timedelta,
        "Period": pandas.Period,
    }
    return parsers[kind](text)
