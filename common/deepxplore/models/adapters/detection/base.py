"""The interface of a detector, and the one that wraps a file, a module or a function."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.boxes import LEAST_SCORE, Detections, mapped, read_header
from ....core.devices import Device
from ....core.errors import InputError
from ....core.resizing import as_image, scaled, stretched
from ....core.shapes import image_shape
from ....spaces import Space
from ....spaces.photo import pixels_of
from ...preprocessing import PREPROCESSING
from ..base import Adapter, Pass, named_tensors
from ..converted import Converted
from ..engines.base import Engine
from ..inspection import Inspector
from ..pytorch.module import PyTorch
from .formats import Format

Size = tuple[int, ...]
Processor = Callable[[Array, Size | None], Array]
"""From a photograph, and a size if not its own choice, to a batch of one with channels first."""


class Detector(Adapter):
    """Attributes:
    classes: The number of each of its classes among those of all models, if that is another.
    open_suppression: Whether that is ours, and only as near to its source's as a few seeds showed.
    """

    space_kind, output, rescales, batch_independent = "photo", "detection", True, True
    dtype, values_per_input = np.float32, 5_000_000
    format, class_count, open_suppression = Format(), 0, False
    classes: Array | None = None
    processor: Processor | None = None
    inner: Adapter

    @staticmethod
    def recognises(source: Any) -> bool:
        return False

    @property
    def size(self) -> Size | None:
        """Of its input. With None, it gets each photograph whole."""
        height, width = self.format.height, self.format.width
        return (height, width) if height and width else None

    @abstractmethod
    def detect(self, photo: Array) -> Array:
        """Boxes in the pixels of a uint8 photograph, [height, width, 3]."""

    @abstractmethod
    def tensor(self, photo: Array) -> Any:
        """What the model itself gets, and so its inspector."""

    def reading(self, **changes: Any) -> Any:
        """The same model in another format."""
        other = copy.copy(self)
        other.format = replace(self.format, **changes)
        return other

    def run(self, batch: Array) -> Pass:
        rows = []
        for row in batch:
            boxes = self.detect(pixels_of(row).astype(np.uint8))
            if self.classes is not None and np.isfinite(boxes).all():
                boxes[:, 5] = self.classes[boxes[:, 5].astype(int)]
            rows.append(Detections(boxes, *read_header(row)).scores())
        return Pass(np.stack(rows))

    def set_space(self, space: Space) -> None:
        if space.kind != self.space_kind:
            raise InputError(f"Model {self.name} is a detector. Give it photographs as seeds.")

    def fingerprint(self) -> str:
        return self.inner.fingerprint()

    def inspector(self) -> Inspector | None:
        return self.inner.inspector()

    def place(self, device: str | Device) -> None:
        self.inner.place(device)
        self.engine = Engine()
        self.engine.device = self.inner.engine.device


class Wrapped(Detector):
    """`preprocess` is what the user gave, for the scaling "given"."""

    def __init__(
        self, inner: Adapter, format: Format, preprocess: Any, processor: Processor | None = None
    ) -> None:
        super().__init__(inner.source, inner.loading)
        self.inner, self.name, self.opaque = inner, inner.name, inner.opaque
        self.preprocess, self.processor = preprocess, processor
        self.is_file, self.channels_last = isinstance(inner, Converted), not inner.channels_first
        self._image, self._shape = "", list[Any]([1, None, None, None])
        if isinstance(inner, Converted):
            self._image, *others = sorted(inner.inputs, key=lambda name: name == "pixel_mask")
            self._shape = [inner.rows, *(inner.inputs[self._image].shape or [None] * 3)]
            if set(others) - {"pixel_mask"} or 3 not in (self._shape[-1], *self._shape[-3:-2]):
                raise InputError(
                    f"Model {self.name} takes more or other than a colour image. Call it in a "
                    "function that returns boxes, scores and labels, and give module:function."
                )
            self.channels_last = self._shape[-1] == 3
            height, width = self._shape[-3:-1] if self.channels_last else self._shape[-2:]
        else:
            height, width, _ = image_shape(inner.input_shape)
        self.format = Format(height=height, width=width).over(format)

    def _fitted(self, photo: Array) -> tuple[Array, Size, Size]:
        """The picture at the model's size, with the photograph's size and corner in it."""
        size, form = self.size or photo.shape[:2], self.format
        inner = size if form.fit == "stretch" else scaled(photo.shape, size, inside=True)[:2]
        if inner != photo.shape[:2]:
            photo = stretched(as_image(photo), inner, form.resize or "bilinear")
        room = np.subtract(size, inner)
        top, left = room // 2 if form.fit == "letterbox" else (0, 0)
        margins = (top, room[0] - top), (left, room[1] - left), (0, 0)
        return np.pad(photo, margins, constant_values=form.pad or 0), inner, (top, left)

    def _prepared(self, photo: Array) -> tuple[Array, Size, Size]:
        """As `_fitted`, but a scaled batch of one."""
        scaling = self.format.scaling
        if scaling == "processor" and self.processor:
            batch = np.moveaxis(self.processor(photo, self.size), 1, 3)
            return batch, batch.shape[1:3], (0, 0)
        picture, inner, corner = self._fitted(photo)
        steps, batch = PREPROCESSING.get(str(scaling), self.preprocess), picture[None]
        if scaling != "uint8":
            batch = batch.astype(np.float32)
            batch = steps(batch) if callable(steps) else steps.scale(Engine(), batch)
        return np.asarray(batch), inner, corner

    def _arranged(self, batch: Array) -> Any:
        batch = np.ascontiguousarray(batch if self.channels_last else np.moveaxis(batch, 3, 1))
        if not self.is_file:
            return batch
        fed = {
            self._image: batch[0] if len(self._shape) == 3 else batch.repeat(self._shape[0] or 1, 0)
        }
        if mask := self.inner.inputs.get("pixel_mask"):
            sides = (
                side or own for side, own in zip(mask.shape or (), batch.shape[2:], strict=False)
            )
            fed["pixel_mask"] = np.ones((len(fed[self._image]), *sides), mask.dtype)
        return fed if len(fed) > 1 else fed[self._image]

    def tensor(self, photo: Array) -> Any:
        return self._arranged(self._prepared(photo)[0])

    def outputs(self, photo: Array) -> tuple[dict[str, Array], Callable[..., Array]]:
        """What the model returns, and the way to read boxes from that in any format."""
        batch, inner, corner = self._prepared(photo)
        outputs = _call(self.inner, self._arranged(batch))

        def boxes(form: Format, least: float = LEAST_SCORE) -> Array:
            factors = np.divide(photo.shape[1::-1], inner[::-1])
            if form.fit != "stretch":  # One ratio, although the shorter side was rounded.
                factors[:] = max(np.divide(photo.shape[:2], batch.shape[1:3]))
            found = form.boxes(outputs, batch.shape[1:3], least)
            return mapped(found, factors, -factors * corner[::-1])

        return outputs, boxes

    def detect(self, photo: Array) -> Array:
        return self.outputs(photo)[1](self.format)

    def recipe(self) -> Callable[[], Adapter]:
        settings = self.format, self.preprocess, self.processor
        return partial(_rebuild, self.inner.recipe(), settings, self.classes)


def _rebuild(inner: Callable[[], Adapter], settings: Any, classes: Array | None) -> Adapter:
    detector = Wrapped(inner(), *settings)
    detector.classes = classes
    return detector


def _call(model: Adapter, batch: Any) -> dict[str, Array]:
    if isinstance(model, Converted):
        return model.invoke(model.named(batch))
    if isinstance(model, PyTorch):
        import torch

        with torch.no_grad():
            result = model.run(model.engine.tensor(batch)).outputs
    else:
        result = model.source(batch) if callable(model.source) else model.network(batch)
    first = result[0] if isinstance(result, list | tuple) and result else result
    if isinstance(first, Mapping) and "boxes" in first:
        result = {name: _array(first[name]) for name in ("boxes", "scores", "labels")}
        return {
            name: x.reshape(-1, 4) if name == "boxes" else x.ravel() for name, x in result.items()
        }
    return {name: _array(tensor) for name, tensor in named_tensors(result).items()}


def _array(values: Any) -> Array:
    return np.array(
        values.float().numpy(force=True) if hasattr(values, "detach") else values, np.float32
    )
