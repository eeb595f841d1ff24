"""What was resolved about a model, as data."""

from typing import Any

from msgspec import Struct

from ..core.shapes import Shape
from ..readers.spec import Source
from .outputs import Head


class FeedSpec(Struct, frozen=True):
    """How one input of a model is fed.

    Attributes:
        name: The model's name for it, or None for its only input.
        part: What the seeds call it.
        shape, dtype: As the model takes it.
        size: The height and width to which a picture is resized.
        channels_first: For a model that declares no layout.
        on_host: Whether it is preprocessed in NumPy, and not in the model's engine.
    """

    name: str | None
    part: str | None
    shape: Shape | None
    dtype: str
    size: tuple[int, int] | None
    channels_first: bool | None
    on_host: bool


class ModelSpec(Struct, frozen=True):
    """docs/run-format.md describes the fields. Older runs did not store `feeds` and `heads`."""

    name: Any
    hash: str
    path: str | None
    preprocess: str | None
    output: str | None
    preprocessing: dict[str, Any] | None = None
    boxes: str | None = None
    opaque: bool = False
    hash_is_current: bool = True
    feeds: tuple[FeedSpec, ...] = ()
    heads: tuple[Head, ...] = ()
    batch_independent: bool = False
    sources: dict[str, Source] = {}
