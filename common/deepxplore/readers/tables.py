"""Delimited text as people and spreadsheets save it."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, pairwise

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from . import limits
from .cells import decimal_mark, parse_number
from .files import Entry

_PROBE_ROWS = 60
_PROBE_MEBIBYTES = 64
_TOTALS = ("total", "totals", "total:", "sum", "grand_total")
_CHUNK_CELLS = 200_000


def fold(name: str) -> str:
    """A column name without the differences that people do not mean."""
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def decode_text(content: bytes, source: object) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", "replace")
    else:
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = content.decode("cp1252", "replace")
    if "\0" in text or content.startswith(b"PK\x03\x04"):
        raise InputError(f"{source} is not a text file. Save it as CSV or text in UTF-8.")
    return text.removesuffix("\x1a")


def check_width(file: Entry) -> None:
    """Refuse a table that is too wide or too large, without reading much of it."""
    widths, lines = np.zeros(4, int), 0
    with file.open(limits.MAX_TABLE_BYTES) as stream:
        for chunk in islice(iter(lambda: stream.read(2**20), b""), _PROBE_MEBIBYTES):
            for piece in chunk.splitlines(keepends=True):
                widths += [piece.count(delimiter) for delimiter in b",;\t|"]
                if widths.max() >= limits.MAX_TABLE_COLUMNS:
                    raise InputError(
                        f"{file} has more than the limit of {limits.MAX_TABLE_COLUMNS:,} "
                        "columns. Save such wide data as .npy."
                    )
                if piece.endswith((b"\n", b"\r")):
                    widths[:], lines = 0, lines + 1
                if lines == _PROBE_ROWS:
                    return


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

    def _split(self, delimiter: str, text: str | None = None) -> Iterator[tuple[int, list[str]]]:
        lines = io.StringIO(self._text if text is None else text, newline="")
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
        for delimiter in "\t;|":
            if delimiter in probe:
                rows = [row for _, row in islice(self._split(delimiter, probe), _PROBE_ROWS)]
                if rows and 2 * sum(len(row) > 1 for row in rows) > len(rows):
                    return delimiter
        return ","

    def _find_header(self, expected: Collection[str]) -> tuple[int, list[str]]:
        rows = [
            (line, _trimmed(row)) for line, row in islice(self._split(self._delimiter), _PROBE_ROWS)
        ]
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
        numeric = all(
            parse_number(cell, ".") is not None or parse_number(cell, ",") is not None
            for cell in row
        )
        if numeric and (row != positions or len(row) < 3):  # pandas numbers unnamed columns.
            return line - 1, positions
        return line, [name or f"Unnamed: {column}" for column, name in enumerate(row)]

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells, as many as the header has, less a closing total."""
        width = len(self.header)
        for (line, row), following in pairwise(chain(self._split(self._delimiter), [None])):  # type: ignore[misc]
            if line <= self._header_line or (following is None and fold(row[0]) in _TOTALS):
                continue
            if any(cell.strip() for cell in row[width:]):
                raise InputError(
                    f"{self.source}, row {line} has {len(_trimmed(row))} cells, but the header has "
                    f"{width}. Quote cells that hold the delimiter, or name the extra column."
                )
            yield line, row[:width] + [""] * (width - len(row))

    def __contains__(self, name: str) -> bool:
        return fold(name) in self._columns

    def column(self, name: str) -> int:
        if name not in self:
            raise InputError(f"{self.source} has no column {name!r}. Add it, or check the file.")
        return self._columns[fold(name)]

    def texts(self, name: str) -> list[str]:
        column = self.column(name)
        return [row[column].strip() for _, row in self.rows()]

    @cached_property
    def lines(self) -> list[int]:
        return [line for line, _ in self.rows()]

    @cached_property
    def decimal(self) -> str | None:
        """The table's decimal mark, or None if its cells leave that open."""
        if self._delimiter == "," and '"' not in self._text:
            return "."
        mark = decimal_mark(cell for _, row in self.rows() for cell in row)
        if mark is None and self._delimiter == ";":  # Semicolons stand in for decimal commas.
            return "," if re.search(r"\d,\d", self._text) else "."
        return mark

    def numbers(self, names: Sequence[str], missing: Collection[str] = ()) -> Array:
        """These columns as float64 [rows, columns]. Cells in `missing` become NaN."""
        columns = [self.column(name) for name in names]
        rows, blocks = self.rows(), []
        while chunk := list(islice(rows, max(1, _CHUNK_CELLS // len(self.header)))):
            lines, cells = zip(*chunk, strict=True)
            by_column = list(zip(*cells, strict=True))
            parsed = [self._parse(by_column[column], lines, column, missing) for column in columns]
            blocks.append(np.array(parsed, np.float64).reshape(len(columns), len(chunk)).T)
        if not blocks:
            raise InputError(f"{self.source} has a header but no rows. Export the table again.")
        return np.ascontiguousarray(np.concatenate(blocks))

    def _parse(
        self, cells: Sequence[str], lines: Sequence[int], column: int, missing: Collection[str]
    ) -> list[float]:
        values = {}
        for cell in dict.fromkeys(cells):
            value = np.nan if cell.strip() in missing else parse_number(cell, self.decimal)
            if value is None:
                other = any(parse_number(cell, mark) is not None for mark in ".,")
                cause = (
                    f"holds {cell.strip()[:40]!r}, which is not a number"
                    if cell.strip()
                    else "is empty"
                )
                remedy = "Fill it in, or remove the row."
                if other:
                    cause = f"holds {cell.strip()!r}, whose decimal mark is unclear"
                    remedy = "Save the table with one decimal mark and no thousands separators."
                place = f"row {lines[cells.index(cell)]}, column {self.header[column]!r}"
                raise InputError(f"{self.source}: {place} {cause}. {remedy}")
            values[cell] = value
        return [values[cell] for cell in cells]


def _trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
