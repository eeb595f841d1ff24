"""Seeds from arrays, in memory or on disk, and the space that their values suggest."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, brief, reading
from ..spaces import Space
from . import limits
from .files import open_archive, spool
from .hdf5 import open_hdf5
from .seeds import Seeds, UnreadableSeedError

_USUAL_NAMES = ("x_test", "test_x", "test_images", "x", "images", "inputs", "data", "features")
_REMEDY = "Save it again as an array of numbers."


def _chunks(array: Any) -> Iterator[tuple[int, Array]]:
    step = max(1, 2**21 // max(1, int(np.prod(array.shape[1:]))))
    for start in range(0, len(array), step):
        yield start, np.asarray(array[start : start + step], np.float64)


def infer_space(
    array: Any, source: str, names: Sequence[str] = (), *, allow_missing: bool = False
) -> Space:
    """The range and grid that an array's values suggest, from one streaming pass."""
    shape = tuple(array.shape[1:])
    picture = len(shape) == 2 or (len(shape) == 3 and shape[2] in (1, 3, 4))
    image = Space.image(shape[0], shape[1], (*shape, 1)[2]) if picture else None
    if array.dtype == np.uint8 and not names:
        if image:
            return image
        if any(chunk.max() > 1 for _, chunk in _chunks(array)):
            return Space("array", shape, 0.0, 255.0, grid=1.0)

    low, high = np.full(shape, np.inf), np.full(shape, -np.inf)
    whole, eight_bit = np.ones(shape, bool), True
    origin = np.nan_to_num(np.asarray(array[0], np.float64))
    total, squares, count = np.zeros((3, *shape))
    for start, chunk in _chunks(array):
        missing = np.isnan(chunk) & (allow_missing and len(shape) == 1)
        if not (usable := missing | (np.abs(chunk) <= np.finfo(np.float32).max)).all():
            raise InputError(
                f"{source}: input {start + int(np.argwhere(~usable)[0, 0])} holds NaN or infinity, "
                "or a number beyond float32. Fill in or drop it."
            )
        low, high = np.fmin(low, np.fmin.reduce(chunk)), np.fmax(high, np.fmax.reduce(chunk))
        whole &= (missing | (chunk == np.rint(chunk))).all(axis=0)
        eight_bit = eight_bit and bool(np.abs(chunk * 255 - np.rint(chunk * 255)).max() < 1e-3)
        centred = np.where(missing, 0, chunk - origin)
        total, squares = total + centred.sum(axis=0), squares + np.square(centred).sum(axis=0)
        count += len(chunk) - missing.sum(axis=0)

    low, high, count = np.where(count, low, 0), np.where(count, high, 0), np.maximum(count, 1)
    least, most = float(low.min()), float(high.max())
    if not names:
        # Small whole numbers in a matrix are more often counts than a very dark picture.
        if image and whole.all() and least >= 0 and 32 <= most <= 255:
            return image
        if least >= 0 and most <= 1 and not whole.all() and (len(shape) > 1 or eight_bit):
            return Space("array", shape, 0.0, 1.0, eight_bit / 255, 1 / 255)
        if len(shape) > 1:
            bottom, top = (least, most) if whole.all() else _channel_ranges(low, high)
            return Space("array", shape, bottom, top, float(whole.all()), (most - least) / 255 or 1)
    deviation = np.sqrt(np.maximum(squares / count - np.square(total / count), 0))
    scale = np.where(deviation > 0, deviation, 1.0)
    return Space("table" if names else "array", shape, low, high, whole * 1.0, scale, tuple(names))


def _channel_ranges(low: Array, high: Array) -> tuple[Any, Any]:
    """Colour pictures may be standardised channel by channel."""
    if low.ndim != 3 or 3 not in (low.shape[0], low.shape[2]):
        return float(low.min()), float(high.max())
    pixels = (0, 1) if low.shape[2] == 3 else (1, 2)
    return low.min(axis=pixels, keepdims=True), high.max(axis=pixels, keepdims=True)


def array_seeds(
    array: Any, source: str = "an array", space: Space | None = None, *, allow_missing: bool = False
) -> Seeds:
    """Seeds from anything that has a shape and can be indexed. It is never written to."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"{source} holds {array.dtype} values, not numbers. {_REMEDY}")
    if array.ndim < 2 or 0 in array.shape:
        raise InputError(
            f"{source} has shape {tuple(array.shape)}, which is no set of inputs. Its first axis "
            "must run over the inputs; a single feature needs the shape (inputs, 1)."
        )
    space = space or infer_space(array, source, allow_missing=allow_missing)

    def read(position: int) -> Array:
        try:
            return array[position]
        except OSError as error:  # A damaged chunk of an HDF5 file.
            raise UnreadableSeedError(
                f"{source}, input {position}: {brief(error)}. {_REMEDY}"
            ) from error

    return Seeds(space, range(len(array)), read, source)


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
    import h5py

    with reading(path, "an HDF5 file", _REMEDY), h5py.File(path, "r") as file:
        names: list[str] = []
        file.visit(names.append)
        return [name for name in names if isinstance(file[name], h5py.Dataset)]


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


def read_hdf5(path: Path, key: str | None = None) -> tuple[str, Any]:
    import h5py

    with reading(path, "an HDF5 file", _REMEDY):
        file = open_hdf5(path)
        names: list[str] = []
        file.visit(names.append)
        shapes = {name: file[name].shape for name in names if isinstance(file[name], h5py.Dataset)}
        key = choose_array(shapes, key, path)
        return key, file[key]
