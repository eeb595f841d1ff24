"""What models of tables share: they get their columns by name, in the types they were fitted on."""

from abc import abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.errors import InputError
from ....core.text import some_of
from ....readers.choosing import match
from ....spaces import Space
from ..base import Adapter, Input, Pass
from .codes import Codes, Recoder


class Tabular(Adapter):
    dtype = np.float64
    batch_independent = rescales = takes_missing = takes_tables = True
    most_rows = 2**14
    unread: Collection[str] = ()
    """Columns that it was fitted on, but drops. The seeds need not have them."""
    codes: Codes | None = None
    """If it is a booster."""
    _space: Space | None = None
    _as_categories = False
    _recoders: dict[int, Recoder]

    def declare(self, columns: Any, width: int | None, codes: Codes | None = None) -> None:
        self.columns = () if columns is None else [*map(str, columns)]
        if width and not self.columns:
            self.inputs = {"rows": Input((width,), np.float64)}
        self.codes = codes
        if codes:
            names = self.columns or [*map(str, range(width or 0))]
            self.categories = {names[at]: fitted for at, fitted in codes.stored.items()}
            self.categories |= {f"unplaced {at}": one for at, one in enumerate(codes.unplaced)}

    def set_space(self, space: Space) -> None:
        self._space, self._positions = space, [*range(space.size)]
        self._names = [*self.columns]
        if self.columns and space.names:
            found = dict(zip(self.columns, match(self.columns, space.names), strict=True))
            self._names = [name for name in found if found[name] or name not in self.unread]
            self._positions = [space.columns[name] for name in found.values() if name]
        # The columns of an array have only their order.
        if self.columns and (len(self._positions) != len(self._names) or len(space.shape) != 1):
            raise InputError(
                f"Model {self.name} takes the columns {some_of(self.columns, 12)}, but the seeds "
                f"have {some_of(space.names, 12) or f'the shape {space.shape}'}. Name them alike."
            )
        self._recoders = {}
        if self.codes and space.types and self.input_shape in (None, space.shape):
            names = [space.names[at] for at in self._positions]
            columns = [space.types[at] for at in self._positions]
            lists = self.codes.complete(self.name, names, columns)
            for at, (name, column) in enumerate(zip(names, columns, strict=True)):
                if at in lists:
                    self._recoders[at] = Recoder(self.name, name, column, lists[at])
                elif column.kind in ("category", "date"):
                    self._recoders[at] = Recoder.of_numbers(self.name, name, column)

    def needs_text(self, numbers: Array) -> bool:
        return bool(self.categories) or self.input_shape not in (None, numbers.shape[1:])

    @abstractmethod
    def predict(self, table: Any) -> Pass:
        """From a DataFrame, or from an array if the model knows no names and needs no text."""

    @abstractmethod
    def answer(self, table: Any) -> Array:
        """What the model's `predict` gives: values, or else labels."""

    def table(self, rows: Array) -> Any:
        import pandas

        if not (space := self._space):
            return rows.copy()
        if self.codes:
            rows = rows[:, self._positions]
            for at, recode in self._recoders.items():
                rows[:, at] = recode(rows[:, at])
            return rows
        if not space.names or not (self.columns or space.has_text):
            return (
                pandas.DataFrame(rows.copy(), columns=self.columns) if self.columns else rows.copy()
            )
        frame = space.frame(rows, self._positions)
        frame = frame.set_axis(self._names or range(frame.shape[1]), axis=1)
        for name, at in zip(frame, self._positions, strict=True):
            column = space.column_types[at]
            if self._as_categories and column.kind == "category":
                frame[name] = column.categorical(rows[:, at])
            elif column.dtype == "object" and None in self.categories.get(str(name), ()):
                frame[name] = frame[name].where(frame[name].notna(), None)  # It is not NaN to it.
        return frame.reindex(columns=self.columns) if self.unread else frame

    def returned(self, batch: Any) -> dict[str, Array]:
        answer = self.answer(self.table(batch))
        # Under its output's name, a value is also compared in the digits that float32 drops.
        return {"predict": answer} | ({"": answer} if self.output == "regression" else {})

    def settled(self, example: Callable[[], Any]) -> Adapter:
        """Boosted trees want their text as pandas' categories, even inside a pipeline."""
        for self._as_categories in (False, True):
            with suppress(Exception):
                self.predict(self.table(example()))
                return self
        self._as_categories = False
        return self

    def run(self, batch: Array) -> Pass:
        try:
            return self.predict(self.table(batch))
        except ValueError:
            complete = np.asarray(~np.isnan(batch).any(axis=1))
            if complete.all() or not complete.any():
                raise
        return self._by_missing_columns(batch, complete)

    def _by_missing_columns(self, batch: Array, complete: Array) -> Pass:
        """A model may refuse gaps in only some columns, so rows with the same gaps run together."""
        first = self.predict(self.table(batch[complete]))
        outputs = np.full((len(batch), *first.outputs.shape[1:]), np.nan)
        outputs[complete] = first.outputs
        patterns = np.unique(np.isnan(batch), axis=0, return_inverse=True)[1].ravel()
        for pattern in np.unique(patterns[~complete]):
            rows = patterns == pattern
            with suppress(ValueError):
                outputs[rows] = self.predict(self.table(batch[rows])).outputs
        return Pass(outputs, first.last_activation)
