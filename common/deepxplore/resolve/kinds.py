"""Kinds of seeds that are no arrays of numbers. Each has a reader, and adapts the models."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..core.arrays import Array
from ..models.loading import Loaded
from ..readers.seeds import Seeds
from ..spaces import Space
from .annotations import Annotations
from .labels import Written
from .photos import for_photos, open_photos
from .reading import Examining, Reading
from .texts import for_texts, open_texts


class Kind(NamedTuple):
    """`open` gives None for seeds of another kind. Models are examined on `examined` seeds."""

    open: Callable[[Any, Sequence[Any], Reading], Seeds | None]
    fit: Callable[[Sequence[Loaded], Examining | None], list[Loaded]]
    labels: Any = Written
    examined: int | None = None


KINDS = {
    "photo": Kind(open_photos, for_photos, Annotations, examined=1),
    "text": Kind(open_texts, for_texts),
}
"""By `Space.kind`."""


def open_seeds(source: Any, models: Sequence[Any], reading: Reading) -> Seeds | None:
    return next(filter(None, (kind.open(source, models, reading) for kind in KINDS.values())), None)


def fitted(
    models: Sequence[Loaded], space: Space, examining: Examining | None = None
) -> Sequence[Loaded]:
    return KINDS[space.kind].fit(models, examining) if space.kind in KINDS else models


def examined(sample: Array, space: Space) -> Array:
    return sample[: KINDS[space.kind].examined] if space.kind in KINDS else sample


def labels_kind(seeds: Seeds) -> Any:
    return KINDS[seeds.space.kind].labels if seeds.space.kind in KINDS else Written
