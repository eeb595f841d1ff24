"""The way of raw inputs into a model: split by input, preprocessed, laid out and typed.

Preprocessing runs in the model's engine where it can. It runs on the host, in NumPy, where the
model's owner would run it there too, and the gradient is then pulled back through it afterwards.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.resizing import as_image
from ..core.shapes import Shape, image_shape, layout
from ..readers.choosing import match
from ..spaces import Space
from .adapters.base import Adapter, Input
from .adapters.engines.base import Engine
from .preprocessing import PREPROCESSING, Preprocess, Preprocessing

# Types that hold numbers which float32 does not.
_WIDE = ("float64", "int32", "int64", "uint32", "uint64")
_MOST_WAYS = 16
_Source = tuple[str | None, Any, Space]
"""An input's name in the seeds, its columns in a raw input, and the space of those."""


@dataclass(frozen=True)
class Feed:
    """One input of a model.

    Attributes:
        name: None for a model's only input.
        columns, shape: Its place in a raw input that holds several, and its own shape.
        function: The user's own preprocessing, which follows any resizing.
        raw_type: The type in which it is preprocessed; `declared.dtype` is the model's own.
        part: What the seeds call it.
    """

    name: str | None
    columns: Any
    shape: tuple[int, ...]
    declared: Input
    preprocessing: Preprocessing
    function: Preprocess | None
    raw_type: Any
    on_host: bool
    eight_bit: bool
    part: str | None = None

    @property
    def integers(self) -> bool:
        return np.dtype(self.declared.dtype).kind in "iub"

    def raw(self, inputs: Array) -> Array:
        own = inputs if self.columns is None else inputs[:, self.columns].reshape(-1, *self.shape)
        return own.astype(self.raw_type, copy=False)

    def _resized(self, inputs: Array) -> Array:
        resize = self.preprocessing.resizing(self.shape)
        return resize(self.raw(inputs), eight_bit=self.eight_bit) if resize else self.raw(inputs)

    def host_step(self, inputs: Array) -> Array:
        if not self.on_host:
            return self.raw(inputs)
        if exact := self.preprocessing.exact:
            images = [np.asarray(exact(as_image(pixels))) for pixels in self.raw(inputs)]
            return np.moveaxis(np.stack(images), 1, -1)
        if self.function:  # It gets a copy, which it may change.
            return np.asarray(self.function(self._resized(inputs).copy()), self.raw_type)
        return self.preprocessing.scale(Engine(), self._resized(inputs))

    def engine_step(self, engine: Engine, batch: Any) -> Any:
        if not self.on_host and self.function:
            batch = self.function(engine.copy(batch))
        elif not self.on_host:
            batch = self.preprocessing.scale(engine, batch)
        if self.preprocessing.channels_first:
            batch = engine.ops.transpose(batch, (0, 3, 1, 2))
        arrange = layout(tuple(batch.shape[1:]), self.declared.shape)
        if arrange is None:
            raise ValueError(f"it takes {self.declared.shape}, but gets {tuple(batch.shape[1:])}")
        return engine.cast(arrange(engine.ops, batch), self.declared.dtype)

    def pull_back(self, inputs: Array, gradient: Array, through_function: Any) -> Array:
        """The gradient with respect to what `host_step` took, from that for what it gave."""
        if not self.on_host:
            return gradient
        if self.function:
            gradient = through_function(self, self._resized(inputs), gradient)
        gradient = self.preprocessing.pull_back(gradient, self.shape)
        # A publisher's preprocessing copies grey into three channels.
        is_grey = self.preprocessing.exact and self.shape[-1] == 1
        return gradient.sum(axis=-1, keepdims=True) if is_grey else gradient

    def check(self, model: str, sample: Array) -> None:
        """Refuse seeds that this input cannot take."""
        what = f"Model {model}" if self.name is None else f"Input {self.name!r} of model {model}"
        if self.preprocessing.needs_colour and self.shape[-1] != 3 and not self.preprocessing.exact:
            raise InputError(
                f"The preprocessing of model {model} needs three colour channels, but the seeds "
                f"have shape {self.shape}. Use unit, tf or none."
            )
        if self.function and not self.on_host:
            return
        values = self.host_step(sample)
        if not self.preprocessing.channels_first and not layout(
            values.shape[1:], self.declared.shape
        ):
            resize = ", or resize them with --input-size" if len(self.shape) == 3 else ""
            raise InputError(
                f"{what} takes inputs of shape {self.declared.shape}, but the seeds have shape "
                f"{values.shape[1:]}. Give seeds of the model's shape{resize}."
            )
        if self.integers:
            values = values if self.on_host else self.preprocessing.scale(Engine(), values)
            if (values.astype(self.declared.dtype) != values).any():
                raise InputError(
                    f"{what} takes {np.dtype(self.declared.dtype)} values, but would get fractions "
                    f"or numbers out of range, from {values.min():.4g} to {values.max():.4g}. Use "
                    "--preprocess none, and seeds that it can take."
                )


def plain_feed(shape: tuple[int, ...], declared: Shape | None, preprocess: Any) -> Feed:
    """For a model with one float32 input, preprocessed in NumPy."""
    data, function = _data_and_function(preprocess)
    return Feed(None, None, shape, Input(declared), data, function, np.float32, True, False)


def _data_and_function(preprocess: Any) -> tuple[Preprocessing, Preprocess | None]:
    if callable(preprocess):
        return PREPROCESSING["none"], preprocess
    return PREPROCESSING.get(preprocess or "none", preprocess), None


def possible_feeds(
    model: str, adapter: Adapter, preprocess: Any, space: Space, size: tuple[int, ...] | None
) -> Iterator[tuple[Feed, ...]]:
    """The ways in which the model might take these seeds, the likeliest first.

    With a `size`, images are resized: to the model's own size if it has one, else to that.
    """
    ways, split = [], _split(model, adapter, space)
    if space.parts:
        _check_per_input(model, preprocess, split)
        size = None  # A saved finding is to go to the model as it is.
    for name, (source, columns, part) in split.items():
        declared = adapter.inputs.get(name) if name else next(iter(adapter.inputs.values()), None)
        own = preprocess.get(name) if isinstance(preprocess, Mapping) else preprocess
        if name and not isinstance(preprocess, Mapping) and space.parts and not part.has_pixels:
            own = None  # One preprocessing for several inputs is meant for the pictures.
        if not space.parts or part.has_pixels:
            own = own or adapter.preprocessing
        feeds = _ways(name, columns, part, declared, own, adapter, size)
        ways.append([replace(feed, part=source) for feed in feeds])
    if math.prod(map(len, ways)) <= _MOST_WAYS:
        return product(*ways)
    # Too many to try, so inputs of one kind all go the same way.
    kinds = [(len(own), len(own[0].shape), own[0].integers) for own in ways]
    distinct = [*dict.fromkeys(kinds)]
    return (
        tuple(own[choice[distinct.index(kind)]] for own, kind in zip(ways, kinds, strict=True))
        for choice in product(*(range(kind[0]) for kind in distinct))
    )


def _check_per_input(model: str, preprocess: Any, split: Mapping[Any, _Source]) -> None:
    """Refuse preprocessing that would reach no input."""
    if isinstance(preprocess, Mapping):
        lost = bool(preprocess.keys() - split.keys())
    else:
        lost = preprocess not in (None, "none") and not any(
            p.has_pixels for *_, p in split.values()
        )
    if lost:
        raise InputError(
            f"The preprocessing of model {model} does not match its inputs {', '.join(split)}. A "
            "single one is for pictures; for other inputs, give a dict by those names."
        )


def _split(model: str, adapter: Adapter, space: Space) -> dict[str | None, _Source]:
    """Where each input of the model comes from."""
    available: dict[str, _Source] = {
        name: (name, space.spans[name], part) for name, part in space.parts.items()
    }
    if not available and len(adapter.inputs) < 2:
        return {None: (None, None, space)}
    if not available:
        column = Space("array", (1,), 0.0, 0.0, scale=np.ones(1))
        available = {n: (n, slice(at, at + 1), column) for n, at in space.columns.items()}
        found = zip(adapter.inputs, match([*adapter.inputs], space.names), strict=True)
        available |= {name: available[own] for name, own in found if own}
        available = available if space.names else {}
    # An input of another name gets the only spare one that has its shape.
    spare = {name: own for name, own in available.items() if name not in adapter.inputs}
    fitting = {
        name: [other for other, (*_, part) in spare.items() if layout(part.shape, declared.shape)]
        for name, declared in adapter.inputs.items()
        if name not in available
    }
    if len({own[0] for own in fitting.values() if len(own) == 1}) < len(fitting):
        have = f"have {', '.join(available)}" if available else "are one array"
        raise InputError(
            f"Model {model} has the inputs {', '.join(adapter.inputs)}, but the seeds {have}, and "
            f"shapes do not tell which is {' or '.join(fitting)}. Give a dict, an .npz file or a "
            "table with those names, and name all models' inputs alike."
        )
    return {n: available[fitting.get(n, [n])[0]] for n in adapter.inputs or available}


def _ways(
    name: str | None,
    columns: Any,
    space: Space,
    declared: Input | None,
    preprocess: Any,
    adapter: Adapter,
    size: tuple[int, ...] | None,
) -> list[Feed]:
    data, function = _data_and_function(preprocess)
    shape: Shape | None = declared.shape if declared else None
    is_image = len(space.shape) == 3 and space.shape[2] <= 4
    if is_image and size and not data.size and not function:
        height, width, _ = image_shape(shape)
        data = replace(data, size=(height or size[0], width or size[1]))
    # A model that declares no type gets the seeds' own if it can take that.
    types = (
        [declared.dtype]
        if declared
        else [adapter.dtype or space.dtype, adapter.dtype or np.float32]
    )
    if space.given and not declared:
        dtype, given_shape = space.given
        shape = None if given_shape == space.shape else given_shape
        if preprocess in (None, "none") and not space.has_pixels:
            # Integers may be ids, which no model takes as floats.
            own_type = np.dtype(dtype).kind != "f" or not adapter.dtype
            types = [np.dtype(dtype).type, types[-1]] if own_type else types
    first = adapter.loading.channels_first if data.channels_first is None else data.channels_first
    is_open = is_image and shape in (None, (None,) * 3)
    layouts = [first if is_open else None]
    if is_open and first is None and (shape or adapter.channels_first):
        layouts = [False, True]
    # Keras models have always had their owners' functions traced, unless that loses precision.
    places = [bool(data.exact or data.resizing(space.shape))]
    if function:
        places = [False, True] if adapter.network and space.dtype == np.float32 else [True, False]
    return [
        Feed(
            name,
            columns,
            space.shape,
            Input(shape, dtype),
            replace(data, channels_first=first),
            function,
            space.dtype if (function and host) or np.dtype(dtype).name in _WIDE else np.float32,
            host,
            space.kind == "image",
        )
        for host, dtype, first in product(places, dict.fromkeys(types), layouts)
    ]
