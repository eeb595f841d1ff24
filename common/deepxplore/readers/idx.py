"""The idx format of MNIST and its relatives."""

import math
import struct
from typing import IO, Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, reading
from . import limits
from .files import Entry, spool

_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_REMEDY = "Download or export it again."


def read_header(file: Entry, stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    head = stream.read(4)
    if len(head) < 4 or head[:2] != b"\0\0" or head[2] not in _TYPES or not 0 < head[3] <= 8:
        raise InputError(f"{file} does not start like an idx file. {_REMEDY}")
    with reading(file, "an idx file", _REMEDY):
        shape = struct.unpack(f">{head[3]}I", stream.read(4 * head[3]))
    if 0 in shape:
        raise InputError(f"{file} holds no values. {_REMEDY}")
    dtype = np.dtype(_TYPES[head[2]])
    file.check_size(math.prod(shape) * dtype.itemsize, limits.MAX_EXPANDED_BYTES)
    return shape, dtype


def read_idx(file: Entry) -> Array:
    """The array in an idx file, gzipped or not, mapped from disk."""
    with reading(file, "an idx file", _REMEDY), file.open() as stream:
        shape, dtype = read_header(file, stream)
        size = math.prod(shape) * dtype.itemsize
        with spool(stream, size + 1) as data:
            if data.tell() != size:
                amount = "more" if data.tell() > size else f"only {data.tell():,}"
                raise InputError(
                    f"{file} announces {size:,} bytes of shape {shape}, but holds {amount}. "
                    + _REMEDY
                )
            return np.asarray(np.memmap(data, dtype, "r", shape=shape))
