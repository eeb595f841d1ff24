"""Delimited text as people and spreadsheets save it."""

import csv
import io
import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from charset_normalizer import from_bytes

from ..core.arrays import Array
from ..core.errors import InputError
from . import limits
from .cells import decimal_mark, is_number, parse_number
from .files import Entry

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_PROBE_ROWS = 60
_TOTALS = ("total", "totals", "total:", "sum", "grand_total")


def fold(name: str) -> str:
    """A column name without the differences that people do not mean."""
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def decode_text(content: bytes, source: object) -> str:
    # With no sample to judge, the first valid encoding wins. Judging misreads short files.
    match = from_bytes(
        content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None or "\0" in str(match) or content.startswith(b"PK\x03\x04"):
        raise InputError(f"{source} is not a text file. Save it as CSV or text in UTF-8.")
    return str(match).removesuffix("\x1a")


def check_width(file: Entry) -> None:
    """Refuse a table that is too wide or too large, without reading much of it."""
    with io.TextIOWrapper(file.open(limits.MAX_TABLE_BYTES), "latin-1") as stream:
        lines = (stream.readline(2**24) for _ in range(_PROBE_ROWS))
        if any(max(map(line.count, ",;\t|")) >= limits.MAX_TABLE_COLUMNS for line in lines):
            raise InputError(
                f"{file} has more than the limit of {limits.MAX_TABLE_COLUMNS:,} "
                "columns. Save such wide data as .npy."
            )


class Table:
    """A table's header and rows. Rows are numbered as the lines of the file.

    Args:
        expected: Names that the header holds, at least one of them. They tell it from a title.
        header: The column names of a file that has no header line.
    """

    def __init__(
        self, file: Entry, expected: Collection[str] = (), header: Sequence[str] = ()
    ) -> None:
        self.source = str(file)
        check_width(file)
        self._text = decode_text(file.read(limits.MAX_TABLE_BYTES), file)
        self._delimiter = self._find_delimiter()
        self._header_line, self.header = (
            (0, list(header)) if header else self._find_header(expected)
        )
        self._columns = {fold(name): column for column, name in enumerate(self.header)}
        if len(self._columns) < len(self.header):
            twice = Counter(map(fold, self.header)).most_common(1)[0][0]
            raise InputError(f"{self.source} has two columns named {twice!r}. Rename one.")

    def _split(self, delimiter: str, text: str) -> Iterator[tuple[int, list[str]]]:
        # pandas.read_csv tells no line numbers, and needs the widest row's width beforehand.
        lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                if any(cell.strip() for cell in row) and not row[0].startswith(("sep=", "```")):
                    yield reader.line_num, row
        except csv.Error as error:
            raise InputError(
                f"{self.source}, row {reader.line_num}: {error}. Check for an unclosed quote."
            ) from error

    def _find_delimiter(self) -> str:
        probe = self._text[: 2**20]
        # Commas come last, since a decimal comma also splits every row.
        for delimiter in filter(probe.count, "\t;|"):
            split = [len(row) > 1 for _, row in islice(self._split(delimiter, probe), _PROBE_ROWS)]
            if 2 * sum(split) > len(split):
                return delimiter
        return ","

    def _find_header(self, expected: Collection[str]) -> tuple[int, list[str]]:
        first = islice(self._split(self._delimiter, self._text), _PROBE_ROWS)
        rows = [(line, _trimmed(row)) for line, row in first]
        if not rows:
            raise InputError(f"{self.source} is empty. Export the table again.")
        wanted = set(map(fold, expected))
        widths = Counter(len(row) for _, row in rows)
        usual = max(widths, key=lambda width: (widths[width], width))
        named = [(line, row) for line, row in rows if wanted & set(map(fold, row))]
        if wanted and not named:
            names = ", ".join(list(expected)[:4])
            raise InputError(
                f"{self.source} has no header with columns like {names}. Check the file."
            )
        line, row = (named or [(line, row) for line, row in rows if len(row) >= usual])[0]
        positions = [str(column) for column in range(len(row))]
        # pandas numbers unnamed columns, so 0, 1, 2 is a header.
        if all(map(is_number, row)) and (row != positions or len(row) < 3):
            return line - 1, positions
        return line, [name or f"Unnamed: {column}" for column, name in enumerate(row)]

    @cached_property
    def cells(self) -> Any:
        """A pandas DataFrame of the cells' text, indexed by line, less a closing total."""
        import pandas

        width, rows = len(self.header), {}
        for line, row in self._split(self._delimiter, self._text):
            if line > self._header_line:
                # Equal cells share one string, since a table may have a hundred million.
                rows[line] = [*map(sys.intern, row), *[""] * (width - len(row))]
        if rows and fold(rows[max(rows)][0]) in _TOTALS:
            rows.popitem()
        for line, row in rows.items():
            if any(cell.strip() for cell in row[width:]):
                raise InputError(
                    f"{self.source}, row {line} has {len(_trimmed(row))} cells, but the header has "
                    f"{width}. Quote cells that hold the delimiter, or name the extra column."
                )
            del row[width:]
        return pandas.DataFrame(rows.values(), list(rows), self.header, dtype=object)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells, as many as the header has."""
        return zip(self.lines, map(list, self.cells.to_numpy()), strict=True)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self._columns

    def column(self, name: str) -> int:
        if name not in self:
            raise InputError(f"{self.source} has no column {name!r}. Add it, or check the file.")
        return self._columns[fold(name)]

    def texts(self, name: str) -> list[str]:
        return self.cells.iloc[:, self.column(name)].str.strip().tolist()

    @cached_property
    def lines(self) -> list[int]:
        return self.cells.index.tolist()

    @cached_property
    def decimal(self) -> str | None:
        """The table's decimal mark, or None if its cells leave that open."""
        if self._delimiter == "," and '"' not in self._text:
            return "."
        mark = decimal_mark(set(self.cells.to_numpy().flat))
        if mark is None and self._delimiter == ";":  # Semicolons stand in for decimal commas.
            return "," if re.search(r"\d,\d", self._text) else "."
        return mark

    def numbers(self, names: Sequence[str], missing: Collection[str] = ()) -> Array:
        """These columns as float64 [rows, columns]. Cells in `missing` become NaN."""
        columns = [self.column(name) for name in names]
        if not self.lines:
            raise InputError(f"{self.source} has a header but no rows. Export the table again.")
        values = np.empty((len(self.lines), len(columns)))
        for position, column in enumerate(columns):
            codes, distinct = self.cells.iloc[:, column].factorize()
            parsed = [
                np.nan if cell.strip() in missing else parse_number(cell, self.decimal)
                for cell in distinct.tolist()
            ]
            if None in parsed:
                row = np.argmax(codes == parsed.index(None))
                place = f"{self.source}: row {self.lines[row]}, column {self.header[column]!r}"
                raise InputError(f"{place} {_complaint(self.cells.iat[row, column].strip())}")
            values[:, position] = np.array(parsed)[codes]
        return values


def _complaint(cell: str) -> str:
    if is_number(cell):
        remedy = "Save the table with one decimal mark and no thousands separators."
        return f"holds {cell!r}, whose decimal mark is unclear. {remedy}"
    cause = f"holds {cell[:40]!r}, which is not a number" if cell else "is empty"
    return f"{cause}. Fill it in, or remove the row."


def _trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
