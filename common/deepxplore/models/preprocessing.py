"""From the user's units and size to a model's own, as data."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.resizing import INTERPOLATIONS, Resize, Resizing, as_image, scaled

Preprocess = Callable[[Any], Any]


@dataclass(frozen=True)
class Preprocessing:
    """Resize, crop, reorder the colours, and then `(pixels / divisor - mean) / deviation`.

    Attributes:
        size: The height and width that the model gets. By default those of the seeds.
        resize: What an image is resized to before its central `size` is cut out: a height and
            width, or the length of its shorter side. By default it is stretched to `size`.
        interpolation: The name of a Pillow filter, such as "bilinear" or "bicubic".
        channels_first: For a model that does not declare its layout. By default both are tried.
        crop_rounds_down: Whether the crop starts at the lower pixel when the margin is odd, as in
            Transformers. By default it starts at the even one, as in torchvision.
        exact: The publisher's own preprocessing of one Pillow image, giving channels first. It
            then decides the model's inputs, and the other fields only give the gradient.
        fit: How an image is brought to the height and width of `resize`: one may "stretch" it,
            or keep its aspect ratio so that it can "cover" them or fits "inside".
    """

    divisor: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    deviation: tuple[float, ...] = (1.0,)
    bgr: bool = False
    size: tuple[int, int] | None = None
    resize: tuple[int, int] | int | None = None
    interpolation: str = "bilinear"
    channels_first: bool | None = None
    crop_rounds_down: bool = False
    exact: Callable[[Any], Any] | None = field(default=None, repr=False)
    fit: Literal["stretch", "cover", "inside"] = "stretch"

    def __post_init__(self) -> None:
        for name in ("mean", "deviation"):
            object.__setattr__(self, name, tuple(map(float, np.ravel(getattr(self, name)))))
        for name in ("size", "resize"):
            if isinstance(sides := getattr(self, name), list):
                object.__setattr__(self, name, tuple(sides))
            shapes = [(2,), ()] if name == "resize" else [(2,)]
            whole = np.shape(sides) in shapes and np.asarray(sides).dtype.kind in "iu"
            if sides is not None and not (whole and 1 <= np.min(sides) <= np.max(sides) <= 2**15):
                raise InputError(f"{name} must be a height and a width in pixels, not {sides!r}.")
        if self.interpolation not in INTERPOLATIONS or not all((self.divisor, *self.deviation)):
            raise InputError(
                f"{self} needs a divisor and deviations other than 0, and an interpolation out of "
                f"{', '.join(INTERPOLATIONS)}."
            )
        if self.fit not in ("stretch", "cover", "inside"):
            raise InputError(f"fit must be stretch, cover or inside, not {self.fit!r}.")
        pads = self.resize and self.size and np.less(self.resize, self.size).any()
        if (self.resize and not self.size) or (pads and not self.exact):
            raise InputError(f"{self} needs a size to cut out that is no larger than its resize.")

    @property
    def needs_colour(self) -> bool:
        return self.bgr or 3 in (len(self.mean), len(self.deviation))

    def to_config(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self) if item.repr}

    def resizing(self, shape: tuple[int, ...]) -> Resize | None:
        """How images of this shape are brought to `size`, unless they stay as they are."""
        if self.size is None:
            return None
        between = self._frame
        if self._keeps_ratio:
            between = scaled(shape[:2], between, inside=self.fit == "inside")
        resize = Resize(shape[:2], between, self.size, self.interpolation, self.crop_rounds_down)
        return None if resize.before == resize.between == resize.after else resize

    @property
    def _frame(self) -> tuple[int, ...]:
        return tuple(np.broadcast_to(self.resize or self.size or 0, 2).tolist())

    @property
    def _keeps_ratio(self) -> bool:
        return isinstance(self.resize, int) or self.fit != "stretch"

    def file_resizing(self) -> Resizing:
        """How an image file becomes a seed of which the model sees what it would of the file."""
        if not self._keeps_ratio:
            return Resizing(self.interpolation)
        mean = tuple(round(self.divisor * level) for level in self.mean)
        border = mean if self.fit == "inside" else None
        return Resizing(self.interpolation, None, self.size, self.crop_rounds_down, border)

    def file_error(self) -> float:
        """How far `exact` of such a seed lies from `exact` of its file, in mean 8-bit levels.

        It is measured on a wide and a tall image of coarse noise, in which any shift shows.
        """
        assert self.exact
        (height, width), errors, rng = self._frame, [], np.random.default_rng(0)
        levels = self.divisor * np.reshape(self.deviation, (-1, 1, 1))
        for rows, columns in ((height // 3, width // 2), (height // 2, width // 3)):
            blocks = rng.integers(256, size=(rows + 1, columns + 1, len(self.mean)), dtype=np.uint8)
            image = as_image(blocks.repeat(4, axis=0).repeat(4, axis=1))
            seed = as_image(self.file_resizing()(image, height, width, sys.maxsize))
            ours, theirs = np.asarray(self.exact(seed)), np.asarray(self.exact(image))
            if ours.shape != theirs.shape:
                return np.inf
            errors.append(np.abs((ours - theirs) * levels).mean())
        return float(max(errors))

    def scale(self, engine: Any, batch: Any) -> Any:
        """The steps after resizing, on an engine's tensors."""
        batch = engine.ops.flip(batch, -1) if self.bgr else batch
        batch = batch / self.divisor if self.divisor != 1 else batch
        dtype = np.float64 if "float64" in str(batch.dtype) else np.float32
        if any(self.mean):
            batch = batch - engine.tensor(np.array(self.mean, dtype))
        if set(self.deviation) != {1}:
            batch = batch / engine.tensor(np.array(self.deviation, dtype))
        return batch

    def pull_back(self, gradient: Array, shape: tuple[int, ...]) -> Array:
        """A gradient with respect to the result, as one with respect to raw images of `shape`."""
        gradient = gradient / (self.divisor * np.array(self.deviation, np.float32))
        gradient = gradient[..., ::-1] if self.bgr else gradient
        resize = self.resizing(shape)
        return resize.pull_back(gradient) if resize else gradient


PREPROCESSING = {
    "none": Preprocessing(),
    "unit": Preprocessing(255.0),
    "tf": Preprocessing(127.5, (1.0,)),
    "caffe": Preprocessing(mean=(103.939, 116.779, 123.68), bgr=True),
    "torch": Preprocessing(255.0, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}


def check_preprocess(preprocess: Any) -> None:
    for one in preprocess.values() if isinstance(preprocess, Mapping) else [preprocess]:
        known = one in PREPROCESSING if isinstance(one, str) else callable(one)
        if not known and not isinstance(one, Preprocessing | None):
            raise InputError(
                f"Unknown preprocessing {one!r}. Choose from {', '.join(PREPROCESSING)}."
            )
