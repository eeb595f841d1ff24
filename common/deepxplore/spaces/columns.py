"""A table's cells travel as float64. These types turn them back into what the user had."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ..core.arrays import Array


@dataclass(frozen=True)
class Column:
    """A category is its place in `categories`, a date is microseconds since 1970, and NaN is
    missing.

    Attributes:
        dtype: The pandas type in which a model gets it.
        withheld: Whether it is in the rows only to be reported on, and no model gets it.
    """

    kind: Literal["number", "boolean", "category", "date"] = "number"
    dtype: str = "float64"
    categories: Sequence[Any] = ()
    withheld: bool = False

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {category: code for code, category in enumerate(self.categories)}

    @cached_property
    def _category_type(self) -> Any:
        import pandas

        return pandas.CategoricalDtype(self.categories, ordered=self.dtype == "ordered")

    @cached_property
    def _objects(self) -> Array:
        return np.array([*self.categories, np.nan], object)

    def series(self, values: Array) -> Any:
        import pandas

        if self.kind == "category":
            codes = np.nan_to_num(values, nan=-1).astype(int)
            if self.dtype in ("category", "ordered"):
                return pandas.Series(
                    pandas.Categorical.from_codes(codes, dtype=self._category_type)
                )
            return pandas.Series(self._objects[codes], dtype=self.dtype)
        if self.kind == "date":
            ticks = np.nan_to_num(values).astype("int64").astype("datetime64[us]")
            dates = pandas.Series(ticks).mask(np.isnan(values))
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
            return self.series(np.array([value]))[0].isoformat().removesuffix("T00:00:00")
        return self.categories[int(value)] if self.kind == "category" else bool(value)

    def value(self, cell: Any) -> float:
        """The inverse of `cell`."""
        if cell is None:
            return np.nan
        if self.kind == "date":
            import pandas

            return float(pandas.Timestamp(cell).as_unit("us").to_datetime64().astype("int64"))
        return float(self._codes[cell] if self.kind == "category" else cell)

    def text(self, value: float) -> str:
        if (cell := self.cell(value)) is None:
            return "missing"
        return f"{cell:.12g}" if isinstance(cell, float) else str(cell).strip()

    def to_config(self) -> dict[str, Any]:
        config = {"kind": self.kind, "dtype": self.dtype, "categories": [*self.categories]}
        return config | {"withheld": True} if self.withheld else config
