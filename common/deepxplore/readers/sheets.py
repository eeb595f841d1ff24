"""Opens a table of any kind as pieces that pandas has read."""

import io
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from ..core.errors import InputError, needs_extra
from . import limits
from .files import Entry
from .tables import Table

TEXT_TABLES = (".csv", ".tsv", ".txt", ".tab", ".data", ".dat", ".test")
TABLES = (*TEXT_TABLES, ".parquet", ".pq", ".xlsx", ".xlsm")
_PIECE_ROWS = 2**17


@dataclass(frozen=True)
class Sheet:
    """A table, of which the first piece has been read.

    Attributes:
        first: A DataFrame of the first rows, indexed by what messages call each.
        rest: Gives the other pieces. It may parse the columns at these positions as numbers.
        has_header: If not, the columns are named by their positions.
        header_rows: Of a file of text. A header of positions, as pandas writes it, counts.
        padded: Whether a space follows the delimiter. The cells are without it.
    """

    source: str
    first: Any
    rest: Callable[[Collection[int]], Iterator[Any]] = lambda numeric: iter(())
    from_text: bool = False
    decimal: str | None = "."
    has_header: bool = True
    header_rows: int | None = None
    padded: bool = False

    @property
    def names(self) -> list[str]:
        return [*self.first.columns]


def frame_sheet(frame: Any, source: str = "the DataFrame") -> Sheet:
    names = [
        "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
        for name in frame.columns
    ]
    if len(set(names)) < len(names) or frame.empty:
        raise InputError(f"{source} is empty, or has two columns of one name. Correct it.")
    positions = [*frame.columns] == [*range(len(names))]
    return Sheet(source, frame.set_axis(names, axis=1), has_header=not positions)


def open_sheet(file: Entry, header_rows: int | None = None) -> Sheet:
    if file.name.endswith((".parquet", ".pq")):
        return _parquet(file)
    text = _excel_text(file) if file.name.endswith((".xlsx", ".xlsm")) else None
    table = Table(file, header_rows=header_rows, in_pieces=True, text=text)
    if not table.lines:
        raise InputError(f"{table.source} has a header but no rows. Export the table again.")
    return Sheet(
        table.source,
        table.cells,
        table.later_pieces,
        True,
        table.decimal,
        table.has_header,
        table.header_rows,
        table.padded,
    )


def _excel_text(file: Entry) -> str:
    """The first sheet as text, since titles and totals need the same care there."""
    import pandas

    content = io.BytesIO(file.read(limits.MAX_WORKBOOK_BYTES))
    with needs_extra("tables"):
        cells = pandas.read_excel(
            content, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    return cells.to_csv(header=False, index=False)


def _parquet(file: Entry) -> Sheet:
    with needs_extra("tables"):
        from pyarrow import parquet
    stored = parquet.ParquetFile(file.path if file.member is None else file.open())
    if stored.metadata.num_rows * stored.metadata.num_columns > limits.MAX_TABLE_CELLS:
        raise InputError(
            f"{file} has more than the limit of {limits.MAX_TABLE_CELLS:,} cells. Give a "
            "part of it."
        )
    batches = (batch.to_pandas() for batch in stored.iter_batches(_PIECE_ROWS))
    first = frame_sheet(next(batches, stored.schema_arrow.empty_table().to_pandas()), str(file))
    return Sheet(str(file), first.first, lambda numeric: batches, has_header=first.has_header)
