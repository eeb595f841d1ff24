"""The way of raw inputs into a model: split by input, preprocessed, laid out and typed.

Preprocessing runs in the model's engine where it can. It runs on the host, in NumPy, where the
model's owner would run it there too, and the gradient is then pulled back through it afterwards.
"""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.resizing import as_image
from ..core.shapes import layout
from ..spaces import Space
from .adapters.engines.base import Engine
from .loading import Loaded
from .preprocessing import PREPROCESSING, Preprocess
from .spec import FeedSpec

# Types that hold numbers which float32 does not.
_WIDE = ("float64", "int32", "int64", "uint32", "uint64")


class Feed:
    """One input of a model.

    Attributes:
        columns, shape: Its place in a raw input that holds several, and its shape there.
        function: The user's preprocessing function, which follows any resizing.
        raw_type: The type in which it is preprocessed.
    """

    def __init__(self, spec: FeedSpec, loaded: Loaded, space: Space) -> None:
        self.spec, self.on_host = spec, spec.on_host
        self.columns, part = part_of(space, spec.part)
        self.shape, self.eight_bit = part.shape, part.kind == "image"
        steps = preprocessing_of(loaded, spec.name, space, part)
        self.function: Preprocess | None = steps if callable(steps) else None
        steps = PREPROCESSING["none"] if self.function else steps
        self.preprocessing = replace(steps, size=spec.size, channels_first=spec.channels_first)
        is_wide = (self.function and spec.on_host) or spec.dtype in _WIDE
        self.raw_type = part.dtype if is_wide else np.float32
        self.integers = np.dtype(spec.dtype).kind in "iub"

    def raw(self, inputs: Array) -> Array:
        if self.columns is not None:
            inputs = inputs[:, self.columns].reshape(-1, *self.shape)
        return inputs.astype(self.raw_type, copy=False)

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
        arrange = layout(tuple(batch.shape[1:]), self.spec.shape)
        if arrange is None:
            raise ValueError(f"it takes {self.spec.shape}, but gets {tuple(batch.shape[1:])}")
        return engine.cast(arrange(engine.ops, batch), np.dtype(self.spec.dtype).type)

    def in_numpy(self, inputs: Array) -> Array:
        feed = copy.copy(self)
        feed.on_host = self.on_host or bool(self.function)
        return feed.engine_step(Engine(), feed.host_step(inputs))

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
        name = self.spec.name
        what = f"Model {model}" if name is None else f"Input {name!r} of model {model}"
        if self.preprocessing.needs_colour and self.shape[-1] != 3 and not self.preprocessing.exact:
            raise InputError(
                f"The preprocessing of model {model} needs three colour channels, but the seeds "
                f"have shape {self.shape}. Use unit, tf or none."
            )
        if self.function and not self.on_host:
            return
        values = self.host_step(sample)
        if not self.preprocessing.channels_first and not layout(values.shape[1:], self.spec.shape):
            resize = ", or resize them with --input-size" if len(self.shape) == 3 else ""
            raise InputError(
                f"{what} takes inputs of shape {self.spec.shape}, but the seeds have shape "
                f"{values.shape[1:]}. Give seeds of the model's shape{resize}."
            )
        if self.integers:
            values = values if self.on_host else self.preprocessing.scale(Engine(), values)
            if (values.astype(self.spec.dtype) != values).any():
                raise InputError(
                    f"{what} takes {self.spec.dtype} values, but would get fractions "
                    f"or numbers out of range, from {values.min():.4g} to {values.max():.4g}. Use "
                    "--preprocess none, and seeds that it can take."
                )


def preprocessing_of(loaded: Loaded, name: str | None, space: Space, part: Space) -> Any:
    """What is given or published for one input. A single one for several is for the pictures."""
    if loaded.adapter.space_kind:  # Such an adapter prepares its inputs itself.
        return PREPROCESSING["none"]
    given, is_picture = loaded.preprocess, not space.parts or part.has_pixels
    if isinstance(given, Mapping):
        given = given.get(name)
    elif not is_picture:
        given = None
    if given is None and is_picture:
        given = loaded.adapter.preprocessing
    return given if callable(given) else PREPROCESSING.get(given or "none", given)


def part_of(space: Space, name: str | None) -> tuple[Any, Space]:
    """The columns of a raw input that make this part or table column, and their space."""
    if name is None:
        return space.fed
    if space.parts:
        return space.spans[name], space.parts[name]
    at = space.columns[name]
    return slice(at, at + 1), Space("array", (1,), 0.0, 0.0, scale=np.ones(1))
