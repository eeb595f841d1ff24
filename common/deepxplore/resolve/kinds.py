"""Kinds of seeds that are no arrays of numbers. Each has a reader, and adapts the models."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..models.loading import Loaded
from ..readers.seeds import Seeds
from ..spaces import Space
from .reading import Reading
from .texts import for_texts, open_texts


class Kind(NamedTuple):
    """`open` gives None for seeds of another kind."""

    open: Callable[[Any, Sequence[Any], Reading], Seeds | None]
    fit: Callable[[Sequence[Loaded]], list[Loaded]]


KINDS = {"text": Kind(open_texts, for_texts)}
"""By `Space.kind`."""


def open_seeds(source: Any, models: Sequence[Any], reading: Reading) -> Seeds | None:
    return next(filter(None, (kind.open(source, models, reading) for kind in KINDS.values())), None)


def fitted(models: Sequence[Loaded], space: Space) -> Sequence[Loaded]:
    return KINDS[space.kind].fit(models) if space.kind in KINDS else models
