"""Opens whatever a user has as an array, image files or a table."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError, reading
from ..core.files import must_exist
from ..core.shapes import Shape
from . import limits
from .arrays import read_keyed, read_npy
from .files import Entry, list_files, open_archive
from .idx import read_header, read_idx
from .images import ImageFiles, image_files, image_seeds
from .pipelines import read_pipeline
from .ranges import Values
from .sheets import TABLES, TEXT_TABLES, Sheet, frame_sheet
from .tables import check_width
from .texts import BUILT_IN, holds_texts, split_column

KEYED = (".npz", ".h5", ".hdf5", ".hdf")
_FORMS = (
    "Give a folder or zip of images, a CSV, Parquet or Excel table, or a .npy, .npz, "
    "HDF5 or idx file."
)


def open_source(source: Any, expected: Shape | None) -> Values | ImageFiles | Sheet | Entry:
    """An `Entry` is a table's file. `expected` tells a batch of a pipeline from one input."""
    if isinstance(source, str | Path):
        return _open_path(*split_key(source))
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return frame_sheet(source)
    if hasattr(source, "element_spec"):
        return read_pipeline(source, expected)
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
    return Values(source, "an array")


def check_path(source: str | Path) -> None:
    """Refuse a path that is missing or beyond a limit, before models take seconds to load."""
    if source == BUILT_IN or holds_texts(source):
        must_exist(Path() if source == BUILT_IN else split_column(source)[0])
        return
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
    if file.name.endswith((".npy", *KEYED)):
        return False
    with file.open() as stream:
        return stream.read(2) == b"\0\0"


def split_key(source: str | Path) -> tuple[Path, str | None]:
    """The path, and the name of an array in it if one follows a colon."""
    place, _, key = str(source).rpartition(":")
    if place.lower().endswith(KEYED) and not Path(source).exists():
        return Path(place).expanduser(), key
    return Path(source).expanduser(), None


def _open_path(path: Path, key: str | None) -> Values | ImageFiles | Entry:
    suffix = must_exist(path).suffix.lower()
    if suffix == ".npy":
        return Values(read_npy(path), str(path))
    if suffix in KEYED:
        key, array = read_keyed(path, key)
        return Values(array, f"{path}:{key}")
    files = list_files(path, nested_archives=False)
    if images := image_files(files):
        return ImageFiles(path, images)
    if len(files) != 1:
        raise InputError(f"{path} holds no images. {_FORMS}")
    with reading(files[0], "inputs", _FORMS):
        if files[0].name.endswith(TABLES):
            return files[0]
        if is_idx(files[0]):
            return Values(read_idx(files[0]), str(files[0]))
    raise InputError(f"{files[0]} is not a kind of file that holds seeds. {_FORMS}")
