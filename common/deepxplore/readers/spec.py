"""How a source of seeds is read, with nothing left to guess."""

from typing import Literal

from msgspec import Struct

from .dates import DateOrder
from .ranges import Content

Source = Literal["given", "declared", "tested", "default"]
Layout = Literal["first", "last"]


class SeedsSpec(Struct, frozen=True, omit_defaults=True):
    """Only the fields for the kind of source are set. Ranges and grids are in the `Space`.

    Attributes:
        header_rows: 0 for a table without a header, 2 for one with units under its names.
        columns: The names of a table's columns, if they are not the file's.
        inputs: The columns of a seed, unless that is all of them in their order.
        withheld: Those of them that were kept on request, and that no model gets.
        blank: Those that a function wants to be there but never reads. Their cells are left empty.
        padded: Those whose text keeps the space after the delimiter, since a function expects it.
        takes_text: Whether they get categories and dates too.
        dates: How each column of dates is written.
        image_shape, resize, centre, rounds_down, border: How image files are read. See `Resizing`.
        content, layout: What an array holds, and where a picture in it has its channels.
        parts: For models with several inputs, how each is read.
        sources: Where each of these came from, by the name of its field.
    """

    header_rows: int | None = None
    columns: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    blank: tuple[str, ...] = ()
    padded: tuple[str, ...] = ()
    label_column: str | None = None
    takes_text: bool = False
    dates: dict[str, DateOrder] = {}
    image_shape: tuple[int, int, int] | None = None
    resize: str | None = None
    centre: tuple[int, int] | None = None
    rounds_down: bool = False
    border: tuple[int, ...] | None = None
    content: Content | None = None
    layout: Layout | None = None
    parts: dict[str, "SeedsSpec"] = {}
    sources: dict[str, Source] = {}
