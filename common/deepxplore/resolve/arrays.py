"""Whether an array holds pictures, and where their channels are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.shapes import has_channels_first
from ..readers.arrays import array_seeds
from ..readers.ranges import Content, Values
from ..readers.seeds import Seeds
from ..readers.spec import SeedsSpec, Source
from .reading import Consumer, Reading


@dataclass(frozen=True)
class _ChannelsLast:
    """A view, since an array on disk may not fit in memory."""

    array: Any

    @property
    def dtype(self) -> Any:
        return self.array.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        count, channels, *sides = self.array.shape
        return (count, *sides, channels)

    def __getitem__(self, rows: Any) -> Array:
        return np.moveaxis(self.array[rows], -3, -1)


def resolve_array(
    values: Values, models: Sequence[Consumer], reading: Reading, stored: SeedsSpec | None
) -> tuple[Seeds, SeedsSpec]:
    values = replace(values, allow_missing=all(model.takes_missing for model in models))
    turned = (
        replace(values, array=_ChannelsLast(values.array)) if len(values.shape) == 3 else values
    )
    spec = stored or _guess(values, turned, models, reading)
    held = turned if spec.layout == "first" else values
    space = held.space(spec.content or "numbers")
    if spec.layout == "first" and reading.layout != "last":
        # Models that declare no shape, and the saved files, get the layout of the seeds.
        dtype = "uint8" if values.array.dtype == np.uint8 else "float32"
        space = replace(space, kind="array", picture=True, given=(dtype, values.shape))
    seeds = array_seeds(held.array, values.source, space)
    if (
        spec.sources.get("content") == "tested"
        and space.shape[2:] in ((1,), (3,))
        and not space.is_picture
    ):
        note = "The seeds' values are not those of pictures. If they are pictures, give --pictures."
        seeds = replace(seeds, notes=(note,))
    return seeds, spec


def _guess(
    values: Values, turned: Values, models: Sequence[Consumer], reading: Reading
) -> SeedsSpec:
    shape = values.shape
    settled = reading.layout == "first" and len(shape) == 3 and shape[0] in (1, 3)
    # A function that preprocesses, or a model with open sides, relies on the seeds' layout.
    can_turn = not any(callable(m.preprocess) or m.input_shape == (None,) * 3 for m in models)
    if can_turn and (settled or has_channels_first(shape)):
        content, source = _content(turned, models, reading)
        flags = values.array.dtype == np.uint8 and source == "tested" and not values.are_bytes
        if content == "picture" and not flags:
            sources: dict[str, Source] = {"layout": "given" if settled else "tested"}
            return SeedsSpec(content=content, layout="first", sources=sources | {"content": source})
    content, source = _content(values, models, reading)
    if content != "picture":
        return SeedsSpec(content=content, sources={"content": source})
    return SeedsSpec(
        content=content, layout="last", sources={"content": source, "layout": "tested"}
    )


def _content(
    values: Values, models: Sequence[Consumer], reading: Reading
) -> tuple[Content, Source]:
    if reading.pictures and not values.fit_a_picture:
        raise InputError(
            f"{values.source} has inputs of shape {values.shape}. Give pictures as height, width "
            "and 1, 3 or 4 channels, or leave out --pictures."
        )
    if reading.pictures is not None:
        return "picture" if reading.pictures else "numbers", "given"
    expected = reading.expects_pictures or any(map(_preprocesses_pictures, models))
    if values.shape[2:] in ((1,), (3,)) and expected:
        return "picture", "declared"
    return values.content(), "tested"


def _preprocesses_pictures(model: Consumer) -> bool:
    if isinstance(model.preprocess, str):
        return model.preprocess != "none"
    steps = model.preprocessing
    return bool(steps and (steps.size or steps.bgr or steps.divisor in (127.5, 255)))
