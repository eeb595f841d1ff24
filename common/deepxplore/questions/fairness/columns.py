"""The protected columns: whether the table has them, and whether the model reads them."""

from collections.abc import Sequence

import numpy as np

from ...constraints.records.attributes import columns_called
from ...core.arrays import Array
from ...core.errors import InputError, reading
from ...models.base import Model
from ...readers.files import Entry
from ...readers.sheets import Sheet, open_sheet
from ...readers.sources import open_source
from ...spaces import Space
from ...spec import Request

ROWS_AT_ONCE = 2**16


def columns_in_table(request: Request, names: Sequence[str]) -> list[str]:
    """The table's columns that these names stand for. A one-hot attribute has several."""
    header = request.columns or _header(request)
    return [column for name in names for column in columns_called(name, header)]


def _header(request: Request) -> Sequence[str]:
    try:
        with reading("The seeds", "a table", "Save it again."):
            table = open_source(request.seeds, None)
            table = open_sheet(table, request.header_rows) if isinstance(table, Entry) else table
    except InputError:  # With the models at hand, the seeds are either read or properly refused.
        return ()
    return table.names if isinstance(table, Sheet) else ()


def are_withheld(space: Space, columns: Sequence[int]) -> bool:
    """Whether the model gets none of these columns."""
    return {*space.fed[1].feature_names}.isdisjoint(space.feature_names[at] for at in columns)


def ignores(model: Model, rows: Array, columns: Sequence[int]) -> bool:
    """Whether no score moves at all when every row gets another row's values in these columns."""
    import pandas

    cells = pandas.DataFrame(rows[:, columns])
    codes = cells.groupby([*cells], dropna=False).ngroup().to_numpy()
    examples = np.unique(codes, return_index=True)[1]
    if len(examples) < 2:
        return False
    shifts = np.random.default_rng(0).integers(1, len(examples), len(rows))
    others = rows[:, columns][examples[(codes + shifts) % len(examples)]]
    for start in range(0, len(rows), ROWS_AT_ONCE):
        piece = slice(start, start + ROWS_AT_ONCE)
        changed = rows[piece].copy()
        changed[:, columns] = others[piece]
        if not np.array_equal(model.scores(rows[piece]), model.scores(changed), equal_nan=True):
            return False
    return True
