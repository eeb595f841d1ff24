"""Saves one input losslessly, and reads it back."""

import io
import json
import zipfile
from pathlib import Path

import msgspec
import numpy as np

from ..core.arrays import Array
from ..core.errors import reading
from ..spaces import Space
from ..spaces.columns import Column
from .layout import DAMAGED

SUFFIXES = {"image": ".png", "table": ".json", "sparse": ".json", "array": ".npy", "parts": ".npz"}


def png(pixels: Array) -> bytes:
    from PIL import Image

    buffer = io.BytesIO()
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    image.save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def encode(space: Space, values: Array) -> bytes:
    if space.kind == "image":
        return png(values.astype(np.uint8))
    if space.kind == "array":
        buffer = io.BytesIO()
        np.save(buffer, values, allow_pickle=False)
        return buffer.getvalue()
    if space.kind == "parts":
        # np.savez would take an input named "file" for its own argument.
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, own in space.split(values).items():
                with archive.open(f"{name}.npy", "w") as stream:
                    np.save(stream, own, allow_pickle=False)
        return buffer.getvalue()
    names, types = space.names, space.column_types
    if space.kind == "sparse":
        row = {
            names[at]: types[at].cell(float(values[at])) for at in np.flatnonzero(values).tolist()
        }
    else:
        row = dict(zip(names, map(Column.cell, types, values.tolist()), strict=True))
    return msgspec.json.format(msgspec.json.encode(row), indent=1) + b"\n"


def decode(space: Space, path: Path) -> Array:
    from PIL import Image

    with reading(path, "a saved input", DAMAGED):
        if space.kind == "image":
            with Image.open(path) as image:
                if image.size != space.shape[1::-1]:
                    raise ValueError(f"its size is {image.size}, not {space.shape[1::-1]}")
                values = np.asarray(image)
        elif space.kind == "array":
            values = np.load(path, allow_pickle=False)
        elif space.kind == "parts":
            with path.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
                parts = [arrays[name].reshape(own.size) for name, own in space.parts.items()]
            values = np.concatenate(parts, dtype=space.dtype)
        else:
            row = json.loads(path.read_text("utf-8-sig"))
            if space.kind == "table" and len(row) != space.size:
                raise ValueError(f"it has {len(row)} features, not {space.size}")
            values = np.zeros(space.size, space.dtype)
            for name, cell in row.items():
                values[space.columns[name]] = space.column_types[space.columns[name]].value(cell)
        return values.reshape(space.shape).astype(space.dtype, copy=False)
