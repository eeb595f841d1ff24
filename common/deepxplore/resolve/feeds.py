"""Which seeds go to which input of a model, in what type, size and layout."""

import copy
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product

import msgspec
import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.shapes import image_shape, layout
from ..core.text import loose, some_of
from ..core.tolerances import close
from ..models.adapters.base import Adapter
from ..models.feeding import part_of, preprocessing_of
from ..models.loading import Loaded
from ..models.preprocessing import PREPROCESSING
from ..models.runner import Runner, connect
from ..models.spec import FeedSpec
from ..readers.choosing import match
from ..spaces import Space

Size = tuple[int, ...] | None
_MOST_WAYS = 16


def resolve_feeds(model: Loaded, space: Space, sample: Array, size: Size) -> Runner:
    """The first way to feed the model that works.

    With a `size`, images are resized: to the model's size if it has one, else to that.
    """
    *earlier, last = ways = [*_possible_feeds(model, space, size)]
    for feeds in earlier:
        try:
            runner = connect(model, feeds, space, sample)
            break
        except InputError:
            continue
    else:
        runner = connect(model, feeds := last, space, sample)
    transposed = tuple(
        msgspec.structs.replace(feed, channels_first=True) if feed.channels_first is False else feed
        for feed in feeds
    )
    if transposed != feeds and transposed in ways:
        _refuse_open_layout(model, runner, transposed, space)
    fed = space.fed[1]
    pairs = zip(fed.names, fed.types, strict=False)
    text = [
        name for name, column in pairs if column.kind in ("category", "date") and not column.coded
    ]
    if text and not runner.adapter.takes_tables and len(feeds) == 1:
        raise InputError(
            f"Model {model.name} takes only numbers, but would get {some_of(text, 6)}. Wrap it "
            "in a function that encodes a DataFrame as it was trained."
        )
    return runner


def feed_notes(runner: Runner) -> list[str]:
    return [
        f"Input {spec.name} of model {runner.name} gets {spec.part}, as only that has its shape."
        for spec in (feed.spec for feed in runner.feeds)
        if loose(str(spec.part)) != loose(str(spec.name))
    ]


def _refuse_open_layout(
    model: Loaded, runner: Runner, transposed: tuple[FeedSpec, ...], space: Space
) -> None:
    rows, outputs = runner.try_sample(runner.sample)
    others = outputs
    with suppress(InputError):
        others = connect(model, transposed, space, rows).try_sample(rows)[1]
    if not all(name in others and close(others[name], outputs[name]) for name in outputs):
        raise InputError(
            f"Model {model.name} accepts images with their channels first or last, and answers "
            "differently. Say how it was trained, with --layout first or --layout last (layout= "
            "in Python)."
        )


def check_units(model: Loaded, space: Space) -> None:
    """Refuse 8-bit seeds without preprocessing, and scaled ones with it."""
    name = model.preprocess_name
    pictures = [part for part in space.parts.values() if part.has_pixels]
    eight_bit = any(
        np.ndim(part.low) == 0 and (part.low, part.high, part.grid) == (0, 255, 1)
        for part in (pictures if space.parts else [space])
    )
    if eight_bit and name is None and not model.adapter.rescales:
        raise InputError(
            f"The seeds are 8-bit images, and model {model.name} shows no rescaling of its "
            "own. Say what it was trained on with --preprocess (preprocess= in Python): unit "
            "(divide by 255), tf (-1 to 1), caffe, torch, or none (0 to 255)."
        )
    scales = name not in (None, "none", "custom", "given")
    if scales and any(np.max(part.high) <= 1 for part in pictures or [space]):
        raise InputError(
            f"Preprocessing {name!r} of model {model.name} expects values from 0 to 255, but the "
            "seeds are at most 1. Give raw seeds, or --preprocess none."
        )


def _possible_feeds(model: Loaded, space: Space, size: Size) -> Iterator[tuple[FeedSpec, ...]]:
    """The ways in which the model might take these seeds, the likeliest first."""
    adapter = copy.copy(model.adapter)
    adapter.set_space(space.fed[1])
    model, parts = replace(model, adapter=adapter), _parts_by_input(model.name, adapter, space)
    if space.parts:
        _check_per_input(model, space, parts)
        size = None  # A saved finding must go to the model as it is.
    ways = [_ways(model, name, part, space, size) for name, part in parts.items()]
    if math.prod(map(len, ways)) <= _MOST_WAYS:
        return product(*ways)
    # Too many to try, so inputs of one kind all go the same way.
    kinds = [(len(way), len(part_of(space, way[0].part)[1].shape), way[0].dtype) for way in ways]
    distinct = [*dict.fromkeys(kinds)]
    return (
        tuple(way[choice[distinct.index(kind)]] for way, kind in zip(ways, kinds, strict=True))
        for choice in product(*(range(kind[0]) for kind in distinct))
    )


def _check_per_input(model: Loaded, space: Space, parts: Mapping[str | None, str | None]) -> None:
    """Refuse preprocessing that would reach no input."""
    if isinstance(model.preprocess, Mapping):
        lost = bool(model.preprocess.keys() - parts.keys())
    else:
        has_pictures = any(part_of(space, part)[1].has_pixels for part in parts.values())
        lost = model.preprocess not in (None, "none") and not has_pictures
    if lost:
        raise InputError(
            f"The preprocessing of model {model.name} does not match its inputs "
            f"{', '.join(map(str, parts))}. A single one is for pictures; for other inputs, give "
            "a dict by those names."
        )


def _parts_by_input(model: str, adapter: Adapter, space: Space) -> dict[str | None, str | None]:
    """The part or column of the seeds that each input of the model gets."""
    if not space.parts and len(adapter.inputs) < 2:
        return {None: None}
    available, inputs = [*(space.parts or space.names)], [*(adapter.inputs or space.parts)]
    exact = [name if name in available else None for name in inputs]
    found = dict(zip(inputs, exact if space.parts else match(inputs, available), strict=True))
    spare = [part for part in available if part not in found.values()]
    # An input of another name gets the only spare part that has its shape.
    fitting = {
        name: [part for part in spare if layout(part_of(space, part)[1].shape, declared.shape)]
        for name, declared in adapter.inputs.items()
        if found[name] is None
    }
    if len({parts[0] for parts in fitting.values() if len(parts) == 1}) < len(fitting):
        have = f"have {', '.join(available)}" if available else "are one array"
        raise InputError(
            f"Model {model} has the inputs {', '.join(inputs)}, but the seeds {have}, and "
            f"shapes do not tell which is {' or '.join(fitting)}. Give a dict, an .npz file or a "
            "table with those names, and name all models' inputs alike."
        )
    return {name: part or fitting[name][0] for name, part in found.items()}


def _ways(
    model: Loaded, name: str | None, part_name: str | None, space: Space, size: Size
) -> list[FeedSpec]:
    adapter, part = model.adapter, part_of(space, part_name)[1]
    declared = adapter.inputs.get(name) if name else next(iter(adapter.inputs.values()), None)
    given = preprocessing_of(model, name, space, part)
    steps = PREPROCESSING["none"] if callable(given) else given
    shape = declared.shape if declared else None
    is_image = len(part.shape) == 3 and part.shape[2] <= 4
    if is_image and size and not steps.size and not callable(given):
        height, width, _ = image_shape(shape)
        steps = replace(steps, size=(height or size[0], width or size[1]))

    # A model that declares no type gets that of the seeds, if it can take it.
    types = [adapter.dtype or part.dtype, adapter.dtype or np.float32]
    if declared:
        types = [declared.dtype]
    elif part.given:
        dtype, given_shape = part.given
        shape = None if given_shape == part.shape else given_shape
        # Integers may be ids, which no model takes as floats.
        keeps_type = np.dtype(dtype).kind != "f" or not adapter.dtype
        if keeps_type and given == PREPROCESSING["none"] and not part.has_pixels:
            types[0] = dtype

    first = steps.channels_first
    if first is None and model.layout:
        first = model.layout == "first"
    is_open = is_image and shape in (None, (None,) * 3)
    layouts = [first if is_open else None]
    if is_open and first is None and (shape or adapter.channels_first):
        layouts = [False, True]

    places = [bool(steps.exact or steps.resizing(part.shape))]
    if callable(given):  # For Keras it is traced with the model, unless that loses precision.
        places = [False, True] if adapter.network and part.dtype == np.float32 else [True, False]
    type_names = dict.fromkeys(np.dtype(dtype).name for dtype in types)
    return [
        FeedSpec(name, part_name, shape, dtype, steps.size, first, on_host)
        for on_host, dtype, first in product(places, type_names, layouts)
    ]
