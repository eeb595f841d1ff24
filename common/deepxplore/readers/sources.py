"""Turns whatever a user has into `Seeds`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError, reading
from ..core.files import must_exist
from ..core.resizing import Resizing
from ..core.shapes import Shape, image_shape
from . import limits
from .arrays import array_names, array_seeds, read_hdf5, read_npy, read_npz
from .choosing import Wanted
from .classes import with_classes
from .files import Entry, list_files, open_archive
from .idx import read_header, read_idx
from .images import image_files, image_seeds
from .named import Declared, ReadPart, dict_seeds, file_seeds, has_several
from .pipelines import pipeline_seeds
from .rows import sheet_seeds
from .seeds import Seeds
from .sheets import TABLES, TEXT_TABLES, frame_sheet, open_sheet
from .tables import check_width

_KEYED = (".npz", ".h5", ".hdf5", ".hdf")
_FORMS = (
    "Give a folder or zip of images, a CSV, Parquet or Excel table, or a .npy, .npz, "
    "HDF5 or idx file."
)


def read_several(source: Any, declared: Declared, read: ReadPart) -> Seeds | None:
    """Seeds whose inputs go by name. None if the source and the models know of only one."""
    if isinstance(source, Mapping):
        return dict_seeds(source, declared, read)
    several = has_several(declared)
    if not isinstance(source, str | Path):
        return None
    path, key = split_key(source)
    if must_exist(path).suffix.lower() in _KEYED:
        listed = key and "," in key and key not in array_names(path)
        return file_seeds(path, key, declared, read) if several or listed else None
    return None


def read_seeds(source: Any, expected: Shape | None, wanted: Wanted, resizing: Resizing) -> Seeds:
    """Seeds from a path or from memory, for models that take inputs of the `expected` shape."""
    if isinstance(source, str | Path):
        return _from_path(*split_key(source), expected, wanted, resizing)
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return sheet_seeds(frame_sheet(source), wanted)
    if hasattr(source, "element_spec"):
        return pipeline_seeds(source, expected)
    if hasattr(source, "toarray"):  # A sparse matrix.
        if math.prod(source.shape) > limits.MAX_TABLE_CELLS:
            raise InputError(
                f"The sparse matrix has more than the limit of {limits.MAX_TABLE_CELLS:,} cells. "
                "Give some of its rows."
            )
        source = source.toarray()
    if not isinstance(getattr(source, "dtype", None), np.dtype):
        with reading("The seeds", "an array", "Give inputs of one shape, without their labels."):
            source = np.asarray(source)
    return array_seeds(source, allow_missing=not wanted.refuses_missing)


def check_path(source: str | Path) -> None:
    """Refuse a path that is missing or beyond a limit, before models take seconds to load."""
    path = must_exist(split_key(source)[0])
    if path.suffix.lower() == ".npz":
        open_archive(path).close()
    files = list_files(path, nested_archives=False)
    if images := image_files(files):
        image_seeds(images, str(path), (1, 1, 3)).sample(1)
    elif len(files) == 1:
        with reading(files[0], "inputs", _FORMS):
            if files[0].name.endswith(TEXT_TABLES):
                check_width(files[0])
            elif is_idx(files[0]):
                with files[0].open() as stream:
                    read_header(files[0], stream)


def is_idx(file: Entry) -> bool:
    if file.name.endswith((".npy", *_KEYED)):
        return False
    with file.open() as stream:
        return stream.read(2) == b"\0\0"


def split_key(source: str | Path) -> tuple[Path, str | None]:
    """The path, and the name of an array in it if one follows a colon."""
    place, _, key = str(source).rpartition(":")
    if place.lower().endswith(_KEYED) and not Path(source).exists():
        return Path(place).expanduser(), key
    return Path(source).expanduser(), None


def _from_path(
    path: Path, key: str | None, expected: Shape | None, wanted: Wanted, resizing: Resizing
) -> Seeds:
    suffix = must_exist(path).suffix.lower()
    if suffix == ".npy":
        return array_seeds(read_npy(path), str(path), allow_missing=not wanted.refuses_missing)
    if suffix in _KEYED:
        key, array = (read_npz if suffix == ".npz" else read_hdf5)(path, key)
        with reading(path, "an array", "Save it again."):
            return array_seeds(array, f"{path}:{key}", allow_missing=not wanted.refuses_missing)
    files = list_files(path, nested_archives=False)
    if images := image_files(files):
        seeds = image_seeds(images, str(path), image_shape(expected), resize=resizing)
        how = "scaled and cut to their central" if resizing.centre else "stretched to"
        note = (
            f"Images are {how} {seeds.space.shape[0]}x{seeds.space.shape[1]} pixels with the "
            f"{resizing.method} method (--resize chooses another)."
        )
        return with_classes(replace(seeds, notes=(note,)), path, images)
    if len(files) != 1:
        raise InputError(f"{path} holds no images. {_FORMS}")
    with reading(files[0], "inputs", _FORMS):
        if files[0].name.endswith(TABLES):
            return sheet_seeds(open_sheet(files[0]), wanted)
        if is_idx(files[0]):
            return array_seeds(read_idx(files[0]), str(files[0]))
    raise InputError(f"{files[0]} is not a kind of file that holds seeds. {_FORMS}")
