"""What the user and the models say of the seeds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, get_args

from ..core.arrays import Array
from ..core.errors import InputError, check_number
from ..core.shapes import Shape
from ..readers.dates import DateOrder
from ..readers.spec import Layout


@dataclass(frozen=True)
class Reading:
    """What the user gave. `load_seeds` explains each field."""

    ignore_columns: Collection[str] = ()
    keep_columns: Collection[str] = ()
    columns: Sequence[str] = ()
    label_column: str | None = None
    input_size: tuple[int, int] | None = None
    resize: str | None = None
    layout: Layout | None = None
    pictures: bool | None = None
    header_rows: int | None = None
    dates: DateOrder | None = None
    constraint_name: str | None = None
    expects_pictures: bool = False
    """Whether the constraint that the user named is one for pictures."""
    rules: Collection[str] = ()
    """What the user wrote in rules. The columns named there stay, even if no model reads them."""

    def __post_init__(self) -> None:
        check_number("header_rows", self.header_rows or 0)
        for name, choices in (("layout", get_args(Layout)), ("dates", get_args(DateOrder))):
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


class Examining(NamedTuple):
    """What it takes to settle what models leave open. `resolve_models` describes the fields."""

    sample: Array
    notes: list[str]
    size: tuple[int, ...] | None
    copies: bool


class Consumer(Protocol):
    """A model, as far as the reading of its seeds depends on it. Only `needs_text` runs it."""

    @property
    def name(self) -> str: ...
    @property
    def input_shape(self) -> Shape | None: ...
    @property
    def seed_shape(self) -> Shape | None: ...
    @property
    def input_shapes(self) -> Mapping[str, Shape | None]: ...
    @property
    def preprocess(self) -> Any: ...
    @property
    def preprocessing(self) -> Any: ...
    @property
    def columns(self) -> Sequence[str]: ...
    @property
    def categories(self) -> Mapping[str, Sequence[Any]]: ...
    @property
    def takes_missing(self) -> bool: ...
    def needs_text(self, numbers: Array) -> bool: ...
