"""Seeds for models with several inputs: a dict, or the arrays of an .npz or HDF5 file."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, reading
from ..core.shapes import Shape
from ..core.text import some_of
from ..spaces import Space
from .arrays import array_names, array_seeds, infer_space, read_hdf5, read_npz
from .seeds import Seeds, digest

Declared = Mapping[str, Mapping[str, Shape | None]]
"""For each model that declares its inputs, their shapes by name."""
ReadPart = Callable[[Any, str], Seeds]
"""Reads a path or a DataFrame, for the input of this name."""


def has_several(declared: Declared) -> bool:
    return any(len(names) > 1 for names in declared.values())


def choose_inputs(available: Collection[str], declared: Declared, source: str) -> list[str]:
    """The inputs of the model that takes most. The others must make do with those."""
    widest = sorted(declared, key=lambda model: -len(declared[model]))
    served = [model for model in widest if all(name in available for name in declared[model])]
    if not served or len(declared[served[0]]) < len(declared[widest[0]]):
        names = declared[widest[0]]
        raise InputError(
            f"Model {widest[0]} has the inputs {', '.join(names)}, but {source} lacks "
            f"{', '.join(name for name in names if name not in available)}. It has "
            f"{some_of([*available], 12) or 'nothing'}. Name them like the model's inputs."
        )
    chosen = declared[served[0]]
    for model, names in declared.items():
        if any(name in available and name not in chosen for name in names):
            raise InputError(
                f"Model {served[0]} has the inputs {', '.join(chosen)}, but model {model} has "
                f"{', '.join(names)}. Compare models that take the same inputs."
            )
    return [name for name in available if name in chosen]


def dict_seeds(
    given: Mapping[Any, Any], declared: Declared, read: ReadPart, source: str = "the dict of seeds"
) -> Seeds:
    entries = {str(name): entry for name, entry in given.items()}
    if not entries:
        raise InputError("The dict of seeds is empty. Give an array for each input, by name.")
    # Names such as input_layer_1 say nothing, so feeding goes by the shapes instead.
    unrelated = all(
        len(names) == len(entries) and not names.keys() & entries for names in declared.values()
    )
    names = [*entries] if unrelated else choose_inputs(entries, declared, source)
    parts = {name: _part(entries[name], name, source, read) for name in names}
    return _joined(parts, source, [name for name in entries if name not in parts])


def file_seeds(path: Path, key: str | None, declared: Declared, read: ReadPart) -> Seeds:
    """`key` lists the arrays to use. Without it, they are those named like the models' inputs."""
    available = array_names(path)
    names = key.split(",") if key else choose_inputs(available, declared, str(path))
    if missing := [name for name in names if name not in available]:
        raise InputError(
            f"{path} lacks {', '.join(map(repr, missing))}. It has {some_of(available, 12)}. "
            "Check the names after the colon."
        )
    read_array = read_npz if path.suffix.lower() == ".npz" else read_hdf5
    arrays = {name: read_array(path, name)[1] for name in names}
    with reading(path, "arrays", "Save it again."):
        return dict_seeds(arrays, declared, read, str(path))


def _part(entry: Any, name: str, source: str, read: ReadPart) -> Seeds:
    if isinstance(entry, str | Path) or hasattr(entry, "columns"):
        seeds = read(entry, name)
        dtype = "uint8" if seeds.space.kind == "image" else seeds.read(0).dtype.name
        return replace(seeds, space=_typed(seeds.space, dtype, seeds.space.shape, seeds.source))
    source = f"Input {name!r} of {source}"
    with reading(source, "an array", "Give one value or array of one shape per seed."):
        lazy = isinstance(getattr(entry, "dtype", None), np.dtype) and entry.ndim > 1
        array = entry if lazy else np.asarray(entry)
    shape = tuple(array.shape[1:])
    array = array[:, None] if array.ndim == 1 else array
    seeds = array_seeds(array, source)
    space = seeds.space
    pixels = (array.dtype == np.uint8 and len(shape) > 1) or (
        space.kind == "image" and len(shape) == 3
    )
    if not shape or (array.dtype.kind != "f" and not pixels):
        space = _plain_numbers(array, name, source)
        space = space if shape else replace(space, names=(name,))
    return replace(seeds, space=_typed(space, array.dtype.name, shape, source))


def _plain_numbers(array: Any, name: str, source: str) -> Space:
    """The values' own range, however much they look like pixels."""
    space = replace(infer_space(array, source, [name]), kind="array", names=())
    if len(space.shape) == 1:
        return space
    low, high = float(space.low.min()), float(space.high.max())
    return Space("array", space.shape, low, high, 1.0, (high - low) / 255 or 1)


def _typed(space: Space, dtype: str, shape: tuple[int, ...], source: str) -> Space:
    if np.dtype(dtype).kind in "iu" and np.abs([space.low, space.high]).max() >= 2**53:
        raise InputError(
            f"{source} holds whole numbers of 2**53 or more, which would not stay exact. Use a "
            "coarser unit, such as microseconds, or smaller ids."
        )
    # Few of a constraint's changes can be written in float16.
    return replace(space, given=("float32" if dtype == "float16" else dtype, shape))


def _joined(parts: Mapping[str, Seeds], source: str, left_out: Sequence[str]) -> Seeds:
    if len({len(part) for part in parts.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(part):,}" for name, part in parts.items())
        raise InputError(
            f"The inputs in {source} differ in length: {lengths}. Give each one entry per seed."
        )

    def read(position: int) -> Array:
        return np.concatenate([part.load([position]).ravel() for part in parts.values()])

    def identify(position: int) -> str:
        digests = "".join(part.digest(position) for part in parts.values())
        return digest(np.frombuffer(digests.encode(), np.uint8))

    files = {name: part for name, part in parts.items() if isinstance(part.names[0], str)}
    first = next(iter((files or parts).values()))
    notes = [note for part in parts.values() for note in part.notes]
    notes += [
        f"The files of input {name} are paired with the other inputs in this order: "
        f"{some_of(part.names, 3)}."
        for name, part in files.items()
    ]
    notes += [f"Entries that are not inputs: {', '.join(left_out)}."] * bool(left_out)
    return Seeds(
        Space.of_parts({name: part.space for name, part in parts.items()}),
        first.names,
        read,
        source,
        notes=tuple(notes),
        identify=identify,
        resized=first.resized,
        resize_method=first.resize_method,
    )
