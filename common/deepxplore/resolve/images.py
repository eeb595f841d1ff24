"""The size at which image files are read, and how they are brought to it."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import InputError
from ..core.resizing import Resizing
from ..core.shapes import Shape, image_shape
from ..readers.classes import with_classes
from ..readers.images import ImageFiles, image_seeds, other_size, usual_shape
from ..readers.seeds import Seeds
from ..readers.spec import SeedsSpec, Source
from .reading import Consumer, Reading

# In 8-bit levels. Two libraries' filters differ by less, and a shift of one pixel by far more.
_MOST_FILE_ERROR = 4


def resolve_images(
    images: ImageFiles, models: Sequence[Consumer], reading: Reading, stored: SeedsSpec | None
) -> tuple[Seeds, SeedsSpec]:
    spec = stored or _guess(images, models, reading)
    assert spec.image_shape and spec.resize
    resizing = Resizing(spec.resize, None, spec.centre, spec.rounds_down, spec.border)
    seeds = image_seeds(images.files, str(images.root), spec.image_shape, resize=resizing)
    how = "scaled and cut to their central" if spec.centre else "stretched to"
    how = "scaled and padded to" if spec.border else how
    note = (
        f"Images are {how} {spec.image_shape[0]}x{spec.image_shape[1]} pixels with the "
        f"{spec.resize} method (--resize chooses another)."
    )
    return with_classes(replace(seeds, notes=(note,)), *images), spec


def largest_consumer(models: Sequence[Consumer]) -> Consumer | None:
    """Images are read for the model that takes the largest, so that none gets a blurred one."""
    return max(
        (model for model in models if model.seed_shape),
        key=lambda model: math.prod(side or 0 for side in _declared_shape(model)[:2]),
        default=None,
    )


def _declared_shape(model: Consumer) -> Shape:
    if model.seed_shape and model.preprocessing and model.preprocessing.size:
        return model.seed_shape
    return image_shape(model.seed_shape)


def _guess(images: ImageFiles, models: Sequence[Consumer], reading: Reading) -> SeedsSpec:
    model, size = largest_consumer(models), reading.input_size
    shape = _declared_shape(model) if model else (None, None, None)
    if model and model.seed_shape and len(model.seed_shape) == 1:
        shape = _unflattened(images, model, size) or shape
    shape = (*size, shape[2]) if size else shape
    usual = usual_shape(images.files) if None in shape else (0, 0, 0)
    height, width, channels = (side or other for side, other in zip(shape, usual, strict=True))
    if None in shape[:2] and (other := other_size(images.files, shape[:2], (height, width))):
        raise InputError(
            f"The images in {images.root} differ in size ({other}, and others {height}x{width}), "
            "and no model declares one. Give the size that the models were trained on with "
            "--input-size HEIGHT,WIDTH."
        )
    steps = model.preprocessing if model and not size else None
    steps = steps if steps and steps.size else None
    is_published = model and model.preprocess is None
    if model and is_published and steps and steps.exact and steps.file_error() > _MOST_FILE_ERROR:
        raise InputError(
            f"The preprocessing of model {model.name} depends on an image's shape in a way that "
            f"seeds of one size cannot follow. Give the images in {images.root} one size, and "
            "name it with --input-size HEIGHT,WIDTH."
        )
    resizing = steps.file_resizing() if steps else Resizing()
    sources: dict[str, Source] = {
        "image_shape": "given" if size else "tested" if None in shape[:2] else "declared",
        "resize": "given" if reading.resize else "declared" if steps else "default",
    }
    return SeedsSpec(
        image_shape=(height, width, channels),
        resize=reading.resize or resizing.method,
        centre=resizing.centre,
        rounds_down=resizing.rounds_down,
        border=resizing.border,
        sources=sources,
    )


def _unflattened(images: ImageFiles, model: Consumer, size: tuple[int, int] | None) -> Shape | None:
    """For a model that takes one row of pixels. None leaves it a grey square, if it can be one."""
    assert model.seed_shape
    values, side = model.seed_shape[0] or 0, image_shape(model.seed_shape)[0]
    height, width, channels = (*size, 1) if size else usual_shape(images.files)
    fits = values in (height * width, 3 * height * width)
    if not side or (height, width) == (side, side) or (size and callable(model.preprocess)):
        return (*(size or (None, None)), values // (height * width)) if fits else None
    if fits or (channels == 3 and values % 3 == 0):
        raise InputError(
            f"Model {model.name} takes {values:,} values in a row. That may be a grey square, but "
            f"also a picture like those in {images.root}, read at {height}x{width}. For the "
            f"square, give --input-size {side},{side}. Otherwise give an array of pictures that "
            "are flattened as in training."
        )
    return None
