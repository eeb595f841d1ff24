"""Delimited text as people and spreadsheets save it."""

import io
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from charset_normalizer import from_bytes

from ..core.arrays import Array
from ..core.errors import InputError, reading
from ..core.text import some_of
from . import limits
from .cells import decimal_mark, is_number, parse_number
from .files import Entry
from .headers import Top

_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]
_PROBE_ROWS = 60
_PIECE_BYTES = 2**22
# Words of another script, read as a western encoding.
_GARBLED = re.compile(r"[^\0-\x7f]{4}")
_QUOTED = re.compile(r'"[^"]*"')
_TOTALS = ("total", "totals", "total:", "sum", "grand_total")


class UnclearHeaderError(InputError):
    def __init__(self, source: str, line: int, row: Sequence[str]) -> None:
        super().__init__(
            f"{source}: row {line} ({some_of(row, 4)}) may be the names of the columns, or data. "
            "Give --header-rows 1 if it names them, and --header-rows 0 if not."
        )
        self.row = row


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
    if not match.encoding.startswith(("utf", "ascii")) and _GARBLED.search(str(match)):
        raise InputError(f"{source} is not in UTF-8, UTF-16 or Windows-1252. Save it in UTF-8.")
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


def _pieces(file: Entry, size: int) -> Iterator[str]:
    """The file's text in pieces of whole rows. UTF-16 comes in one, as its lines cannot be cut."""
    with file.open(limits.MAX_TABLE_BYTES) as stream:
        if b"\0" in stream.read(64):
            yield decode_text(file.read(limits.MAX_TABLE_BYTES), file)
            return
        stream.seek(0)
        while lines := stream.readlines(size):
            quotes, unclosed = b"".join(lines).count(b'"'), 0
            while quotes % 2 and unclosed < _PROBE_ROWS and (line := stream.readline()):
                quotes, unclosed = quotes + line.count(b'"'), unclosed + 1
                lines.append(line)
            file.check_size(stream.tell(), limits.MAX_TABLE_BYTES)
            yield decode_text(b"".join(lines), file)


class Table:
    """A table's header and rows. Rows are numbered as the lines of the file.

    Args:
        expected: Names that the header holds, at least one of them. They tell it from a title.
        header: The column names of a file that has no header line.
        headerless: Take every line as a row.
        header_rows: How many rows under any title are the header. By default the cells show it.
        totals: Whether a last row such as "Total" sums up the others, and is left out.
        in_pieces: Hold only the first rows, and leave the others to `later_pieces`.
        text: The table, if it is not the file's text.
    """

    def __init__(
        self,
        file: Entry,
        expected: Collection[str] = (),
        header: Sequence[str] = (),
        *,
        headerless: bool = False,
        header_rows: int | None = None,
        totals: bool = True,
        in_pieces: bool = False,
        text: str | None = None,
    ) -> None:
        self.source, self._totals, self._lines_read = str(file), totals, 0
        if text is None:
            check_width(file)
        self._texts = (
            _pieces(file, _PIECE_BYTES if in_pieces else -1) if text is None else iter([text])
        )
        self._text, self._next = next(self._texts, ""), next(self._texts, None)
        # Commas come late, since a decimal comma also splits every row.
        delimiters = "\t;|," + " " * (not (expected or header or headerless))
        self._delimiter = next(filter(self._splits_most_rows, delimiters), ",")
        self.padded = self._splits_most_rows(f"{self._delimiter} ")
        rows = self._read(self._text)
        if headerless:
            width = max((len(_trimmed(row)) for row in rows.to_numpy()), default=0)
            header = [str(at) for at in range(width)]
        self.has_header, self.header_rows = False, 0 if header else header_rows
        above, self.header = (0, list(header)) if header else self._find_header(rows, expected)
        self.cells = self._body(rows.loc[above + 1 :])
        """A pandas DataFrame of the cells' text, indexed by line."""
        self._columns = {fold(name): column for column, name in enumerate(self.header)}
        if len(self._columns) < len(self.header):
            twice = Counter(map(fold, self.header)).most_common(1)[0][0]
            raise InputError(f"{self.source} has two columns named {twice!r}. Rename one.")

    def later_pieces(self, numeric: Collection[int]) -> Iterator[Any]:
        """Like `cells`, except that pandas parses the `numeric` columns where they are plain."""
        while (text := self._next) is not None:
            self._next = next(self._texts, None)
            yield self._body(self._read(text, numeric if self.decimal == "." else ()))

    def _read(self, text: str, numeric: Collection[int] = ()) -> Any:
        """The rows that hold something, in a frame that is as wide as the widest."""
        import pandas

        spaced = self._delimiter == " "
        lines = io.StringIO(text, newline=None).readlines()
        widths = (len(row.split()) if spaced else 1 + row.count(self._delimiter) for row in lines)
        width = max(widths, default=1) or 1
        with reading(self.source, "a table", "Check for an unclosed quote."):
            rows = pandas.read_csv(
                io.StringIO(text.removeprefix("# ") if spaced else text),
                sep=r"\s+" if spaced else self._delimiter,
                names=range(width),
                dtype={at: object for at in range(width) if at not in numeric}
                if numeric
                else object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
                **({"float_precision": "round_trip"} if pandas.__version__ < "3.1" else {}),
            )
        first, self._lines_read = self._lines_read, self._lines_read + len(lines)
        rows.index += first + 1
        if len(rows) == len(lines) and any(dtype.kind in "iuf" for dtype in rows.dtypes):
            return rows  # None is empty, and each is one line.
        texts = list(map("".join, (rows.astype(str) if numeric else rows).to_numpy()))
        rows.index = first + np.cumsum([1 + row.count("\n") for row in texts], dtype=int)
        filled = np.array([bool(row.strip()) for row in texts], bool)
        return rows[filled & ~rows[0].astype(str).str.startswith(("sep=", "```"))]

    def _splits_most_rows(self, delimiter: str) -> bool:
        lines = [line.strip(" ") for line in self._text[: 2**20].splitlines()[:_PROBE_ROWS]]
        lines = [_QUOTED.sub("", line) for line in lines if line.strip()]
        if delimiter == " " and lines and len(lines[0].split()) == 1:  # One column, with its name.
            return False
        return 2 * sum(delimiter in line for line in lines) > len(lines)

    def _find_header(self, frame: Any, expected: Collection[str]) -> tuple[int, list[str]]:
        first = frame.head(_PROBE_ROWS)
        rows = list(zip(first.index, map(_trimmed, first.to_numpy()), strict=True))
        if not rows:
            raise InputError(f"{self.source} is empty. Fill it in, or give another file.")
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
        below = [(number, cells) for number, cells in rows if number > line]
        if self.header_rows is None:
            self.header_rows = 1 if named else self._count_header_rows(line, row, below)
        if not self.header_rows:
            # A row that ends in missing values is as short as a title.
            full = [cells for number, cells in rows if number >= line]
            data = (at for at, cells in rows if at >= line or Top(cells, full).is_data)
            return next(data) - 1, [str(column) for column in range(max(widths))]
        line = max([line, *(number for number, _ in below[: self.header_rows - 1])])
        self.has_header = row != [str(column) for column in range(len(row))]
        taken = set(row)  # A table that pandas saved twice has an "Unnamed: 0" already.
        blanks = (f"Unnamed: {at}" + ".1" * (f"Unnamed: {at}" in taken) for at in range(len(row)))
        return line, [name or blank for name, blank in zip(row, blanks, strict=True)]

    def _count_header_rows(
        self, line: int, row: list[str], below: Sequence[tuple[int, list[str]]]
    ) -> int:
        body = [cells for _, cells in below]
        is_header = Top(row, body).is_header()
        if is_header is None:
            raise UnclearHeaderError(self.source, line, row)
        if is_header and len(body) > 1 and Top(body[0], body[1:]).is_units:
            raise InputError(
                f"{self.source}: row {below[0][0]} ({some_of(body[0], 4)}) has no numbers, unlike "
                "the others. Give --header-rows 2 if it holds units, and --header-rows 1 if not."
            )
        return int(is_header)

    def _body(self, rows: Any) -> Any:
        """The rows under the header, less a closing total."""
        width = len(self.header)
        if (
            self._totals
            and self._next is None
            and len(rows)
            and fold(str(rows.iat[-1, 0])) in _TOTALS
        ):
            rows = rows if (rows[0] == rows.iat[-1, 0]).sum() > 1 else rows[:-1]
        extras = rows.iloc[:, width:].to_numpy()
        for line, extra in zip(rows.index, extras if extras.size else (), strict=False):
            if cells := _trimmed(extra):
                raise InputError(
                    f"{self.source}, row {line} has {width + len(cells)} cells, but the header has "
                    f"{width}. Quote cells that hold the delimiter, or name the extra column."
                )
        return rows.reindex(columns=range(width), fill_value="").set_axis(self.header, axis=1)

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
                raise InputError(f"{place} {complaint(self.cells.iat[row, column].strip())}")
            values[:, position] = np.array(parsed)[codes]
        return values


def complaint(cell: str, kind: str = "number") -> str:
    if is_number(cell):
        remedy = "Save the table with one decimal mark and no thousands separators."
        return f"holds {cell!r}, whose decimal mark is unclear. {remedy}"
    cause = f"holds {cell[:40]!r}, which is not a {kind}" if cell else "is empty"
    return f"{cause}. Fill it in, or remove the row."


def _trimmed(row: Sequence[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
