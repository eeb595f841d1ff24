"""Seeds from arrays, in memory or on disk."""

from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, brief, reading
from ..spaces import Space
from . import limits
from .files import open_archive, spool
from .hdf5 import open_hdf5
from .ranges import Values
from .seeds import Seeds, UnreadableSeedError

_USUAL_NAMES = ("x_test", "test_x", "test_images", "x", "images", "inputs", "data", "features")
_REMEDY = "Save it again as an array of numbers."


def array_seeds(array: Any, source: str = "an array", space: Space | None = None) -> Seeds:
    """Seeds from anything that has a shape and can be indexed. It is never written to."""
    values = Values(array, source)

    def read(position: int) -> Array:
        try:
            return array[position]
        except OSError as error:  # A damaged chunk of an HDF5 file.
            raise UnreadableSeedError(
                f"{source}, input {position}: {brief(error)}. {_REMEDY}"
            ) from error

    return Seeds(space or values.space(values.content()), range(array.shape[0]), read, source)


def choose_array(shapes: dict[str, tuple[int, ...]], key: str | None, path: Path) -> str:
    """The array that the user named, the only one that can hold inputs, or the usual one."""
    if key is None:
        candidates = [name for name, shape in shapes.items() if len(shape) >= 2]
        by_lower_case = {name.lower(): name for name in candidates}
        usual = [by_lower_case[name] for name in _USUAL_NAMES if name in by_lower_case]
        if len(candidates) == 1 or usual:
            return (usual or candidates)[0]
    elif key in shapes:
        return key
    listing = ", ".join(f"{name} {shape}" for name, shape in shapes.items()) or "no arrays"
    raise InputError(
        f"{path} holds {listing}. Name the array to use, as in {path}:NAME. For models with "
        "several inputs, list them with commas."
    )


def array_names(path: Path) -> list[str]:
    """Of an .npz or HDF5 file."""
    if path.suffix.lower() == ".npz":
        with open_archive(path) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist()]
    with reading(path, "an HDF5 file", _REMEDY), open_hdf5(path) as file:
        return [*_hdf5_shapes(file)]


def read_keyed(path: Path, key: str | None = None) -> tuple[str, Any]:
    """One array of an .npz or HDF5 file, and its name."""
    if path.suffix.lower() == ".npz":
        return read_npz(path, key)
    with reading(path, "an HDF5 file", _REMEDY):
        file = open_hdf5(path)
        key = choose_array(_hdf5_shapes(file), key, path)
        return key, file[key]


def read_npy(path: Path) -> Array:
    with reading(path, "a .npy array", _REMEDY):
        return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


def read_npz(path: Path, key: str | None = None) -> tuple[str, Array]:
    """One array of an .npz file and its name, unpacked to a temporary file and mapped."""
    header = np.lib.format
    with open_archive(path) as archive, reading(path, "an .npz file", _REMEDY):
        layouts = {}
        for name in archive.namelist():
            with archive.open(name) as stream:
                first = header.read_magic(stream) == (1, 0)
                read = header.read_array_header_1_0 if first else header.read_array_header_2_0
                layouts[name.removesuffix(".npy")] = (name, *read(stream), stream.tell())
        key = choose_array({name: layout[1] for name, layout in layouts.items()}, key, path)
        name, shape, fortran, dtype, offset = layouts[key]
        if dtype.hasobject:
            raise InputError(f"{path}: {key} holds pickled objects, which are not read. {_REMEDY}")
        with archive.open(name) as stream, spool(stream, limits.MAX_EXPANDED_BYTES) as data:
            mapped = np.memmap(data, dtype, "r", offset, shape, "F" if fortran else "C")
            return key, np.asarray(mapped)


def _hdf5_shapes(file: Any) -> dict[str, tuple[int, ...]]:
    names: list[str] = []
    file.visit(names.append)
    return {name: file[name].shape for name in names if hasattr(file[name], "shape")}
