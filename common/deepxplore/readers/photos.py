"""Photographs at their own sizes, and their annotations in COCO's format."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from ..core.arrays import Array
from ..core.errors import InputError, reading
from ..core.files import must_exist
from ..spaces.photo import as_row, photo_space
from . import limits
from .images import ImageFiles, image_seeds, pixel_count, read_image
from .seeds import Seeds, UnreadableSeedError


def read_photos(source: ImageFiles | Sequence[Array]) -> Seeds:
    if isinstance(source, ImageFiles):
        files, counts = source.files, [*map(pixel_count, source.files)]
        seeds = image_seeds(files, str(source.root), (1, 1, 3))
    else:
        counts = [np.size(pixels) // 3 for pixels in source]
        if not all(np.shape(x)[2:] == (3,) and np.asarray(x).dtype == np.uint8 for x in source):
            raise InputError(
                "Detectors take image files, or uint8 arrays of height, width and three colours. "
                "Give the seeds in one of those forms."
            )
        seeds = Seeds(photo_space(1), range(len(source)), source.__getitem__)
    space = photo_space(max((n for n in counts if n <= limits.MAX_PHOTO_PIXELS), default=0) or 1)

    def read(at: int) -> Array:
        if counts[at] > limits.MAX_PHOTO_PIXELS:
            raise UnreadableSeedError(
                f"{seeds.names[at]} has more than the limit of {limits.MAX_PHOTO_PIXELS:,} pixels "
                "for detectors. Save it smaller."
            )
        is_file = isinstance(source, ImageFiles)
        return as_row(read_image(files[at]) if is_file else seeds.read(at), space.size)

    return replace(seeds, space=space, read=read, resized=False)


class _Image(Struct):
    id: int | str
    file_name: str
    height: int | None = None
    width: int | None = None


class _Annotation(Struct):
    image_id: int | str
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float | None = None
    iscrowd: int | bool = 0


class _Category(Struct):
    id: int
    name: str


class _Coco(Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_annotations(source: Any, seeds: Seeds) -> tuple[list[Any], dict[int, str]]:
    """For each seed its boxes, as a detector's answer, or None; and each category's name."""
    if not isinstance(source, str | Path) or Path(source).suffix.lower() != ".json":
        raise InputError("The labels of detectors are annotations. Give COCO's JSON file of them.")
    with reading(source, "COCO annotations", "Give a file such as instances_val2017.json."):
        content = json.loads(must_exist(Path(source).expanduser()).read_bytes())
        coco = msgspec.convert(content, _Coco, strict=False)
    by_image, by_name = defaultdict(list), defaultdict(list)
    for annotation in coco.annotations:
        by_image[annotation.image_id].append(annotation)
    for image in coco.images:
        by_name[PurePosixPath(image.file_name.replace("\\", "/")).name].append(image)

    def truth(at: int, name: str) -> dict[str, Any] | None:
        images = by_name[PurePosixPath(name).name]
        if len(images) > 1:
            images = [one for one in images if f"/{name}".endswith(f"/{one.file_name}")] or images
        with suppress(UnreadableSeedError):
            size = [*map(int, seeds.read(at)[:2])] if images else []
            if len(images) > 1 or any(x.height and [x.height, x.width] != size for x in images):
                raise InputError(
                    f"{source} lists {name} twice, or at another size than its {size[0]}x{size[1]} "
                    "pixels when upright. Give the photographs that were annotated."
                )
            return _answer(by_image[images[0].id], size) if images else None
        return None

    truths = [truth(at, str(name)) for at, name in enumerate(seeds.names)]
    if not any(truths):
        raise InputError(f"No file_name in {source} is that of a seed. Check both.")
    return truths, {category.id: category.name for category in coco.categories}


def _answer(annotations: Sequence[_Annotation], size: list[int]) -> dict[str, Any]:
    return {
        "size": size,
        "boxes": [[x, y, x + w, y + h] for x, y, w, h in (one.bbox for one in annotations)],
        "scores": [1.0] * len(annotations),
        "labels": [one.category_id for one in annotations],
        "areas": [one.area or one.bbox[2] * one.bbox[3] for one in annotations],
        "crowds": [bool(one.iscrowd) for one in annotations],
    }
