"""What models of tables share: they get their columns by name, in the types they were fitted on."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.errors import InputError
from ....core.text import some_of
from ....readers.choosing import match
from ....spaces import Space
from ..base import Adapter, Input, Pass


class Tabular(Adapter):
    dtype = np.float64
    batch_independent = rescales = takes_missing = takes_tables = True
    most_rows = 2**14
    _space: Space | None = None
    _as_categories = False

    def declare(self, columns: Any, width: int | None) -> None:
        self.columns = () if columns is None else [*map(str, columns)]
        if width and not self.columns:
            self.inputs = {"rows": Input((width,), np.float64)}

    def set_space(self, space: Space) -> None:
        self._space = space
        if not self.columns:
            return
        # The columns of an array have only their order.
        found = match(self.columns, space.names) if space.names else [*self.columns]
        if None in found or (not space.names and space.shape != (len(found),)):
            raise InputError(
                f"Model {self.name} takes the columns {some_of(self.columns, 12)}, but the seeds "
                f"have {some_of(space.names, 12) or f'the shape {space.shape}'}. Name them alike."
            )
        self._positions = [space.columns[name] for name in found if name] if space.names else None

    def needs_text(self, numbers: Array) -> bool:
        return bool(self.categories) or self.input_shape not in (None, numbers.shape[1:])

    @abstractmethod
    def predict(self, table: Any) -> Pass:
        """From a DataFrame, or from an array if the model knows no names and needs no text."""

    def table(self, rows: Array) -> Any:
        import pandas

        space = self._space
        if space and space.names and (self.columns or space.has_text):
            frame = space.frame(rows, self._positions if self.columns else None)
            if self._as_categories:
                texts = [name for name, column in frame.items() if column.dtype == object]
                frame = frame.astype(dict.fromkeys(texts, "category"))
            return frame.set_axis(self.columns or range(frame.shape[1]), axis=1)
        return pandas.DataFrame(rows.copy(), columns=self.columns) if self.columns else rows.copy()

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
