"""Seeds for models with several inputs: a dict, or the arrays of an .npz or HDF5 file."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core import errors
from ..core.arrays import Array
from ..core.errors import InputError
from ..core.files import must_exist
from ..core.shapes import Shape
from ..core.text import some_of
from ..readers.arrays import array_names, read_keyed
from ..readers.ranges import Values
from ..readers.seeds import Seeds, digest
from ..readers.sources import KEYED, split_key
from ..readers.spec import SeedsSpec
from ..spaces import Space
from .reading import Consumer, Reading

Declared = Mapping[str, Mapping[str, Shape | None]]
"""For each model that declares its inputs, their shapes by name."""
Resolved = tuple[Seeds, SeedsSpec]
Resolve = Callable[[Any, Sequence[Consumer], Reading, SeedsSpec | None], Resolved]


@dataclass(frozen=True)
class _Input:
    """One input of a model, in the place of a model that takes only that."""

    name: str
    input_shape: Shape | None
    seed_shape: Shape | None
    preprocess: Any
    preprocessing: Any
    input_shapes: Mapping[str, Shape | None] = field(default_factory=dict)
    categories: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    columns: Sequence[str] = ()
    takes_missing: bool = False

    @classmethod
    def of(cls, model: Consumer, name: str) -> "_Input":
        shape, given = model.input_shapes.get(name), model.preprocess
        chosen: Any = given.get(name) if isinstance(given, Mapping) else given
        # A saved finding goes to the model as it is, so preprocessing does not set its size.
        steps = replace(chosen, size=None, resize=None) if hasattr(chosen, "divisor") else None
        return cls(model.name, shape, shape, chosen, steps)

    def needs_text(self, numbers: Array) -> bool:
        return False


def resolve_several(
    source: Any,
    models: Sequence[Consumer],
    reading: Reading,
    stored: SeedsSpec | None,
    resolve: Resolve,
) -> Resolved | None:
    """Seeds whose inputs go by name. None if the source and the models know of only one."""
    declared = {model.name: model.input_shapes for model in models if model.input_shapes}
    if isinstance(source, Mapping):
        entries, source = {str(name): entry for name, entry in source.items()}, "the dict of seeds"
        if not entries:
            raise InputError("The dict of seeds is empty. Give an array for each input, by name.")
    elif isinstance(source, str | Path) and (entries := _arrays(*split_key(source), declared)):
        source = str(split_key(source)[0])
    else:
        return None
    # Names such as input_layer_1 say nothing, so feeding goes by the shapes instead.
    unrelated = all(
        len(names) == len(entries) and not names.keys() & entries for names in declared.values()
    )
    # What the user says of columns cannot be meant for every input.
    shared = replace(reading, ignore_columns=(), keep_columns=(), columns=(), label_column=None)
    parts, specs = {}, {}
    for name in entries if unrelated else choose_inputs(entries, declared, source):
        inputs = [_Input.of(model, name) for model in models]
        spec = stored.parts.get(name) if stored else None
        place = f"Input {name!r} of {source}"
        parts[name], specs[name] = _part(entries[name], name, place, resolve, inputs, shared, spec)
    left_out = [name for name in entries if name not in parts]
    return _joined(parts, source, left_out), SeedsSpec(parts=specs)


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


def _arrays(path: Path, key: str | None, declared: Declared) -> dict[str, Any]:
    """Those that `key` lists, or else those named like the inputs of models that take several."""
    if must_exist(path).suffix.lower() not in KEYED:
        return {}
    is_list = key and "," in key and key not in array_names(path)
    if not is_list and all(len(names) < 2 for names in declared.values()):
        return {}
    available = array_names(path)
    names = key.split(",") if key else choose_inputs(available, declared, str(path))
    if missing := [name for name in names if name not in available]:
        raise InputError(
            f"{path} lacks {', '.join(map(repr, missing))}. It has {some_of(available, 12)}. "
            "Check the names after the colon."
        )
    return {name: read_keyed(path, name)[1] for name in names}


def _part(
    entry: Any,
    name: str,
    source: str,
    resolve: Resolve,
    inputs: Sequence[Consumer],
    reading: Reading,
    stored: SeedsSpec | None,
) -> Resolved:
    if isinstance(entry, str | Path) or hasattr(entry, "columns"):
        seeds, spec = resolve(entry, inputs, replace(reading, pictures=None), stored)
        space = seeds.space
        dtype = "uint8" if space.is_picture and space.grid == 1 else seeds.read(0).dtype.name
        shape = space.given[1] if space.given else space.shape
        return replace(seeds, space=_typed(space, dtype, shape, seeds.source)), spec
    with errors.reading(source, "an array", "Give one value or array of one shape per seed."):
        lazy = isinstance(getattr(entry, "dtype", None), np.dtype) and entry.ndim > 1
        array = entry if lazy else np.asarray(entry)
    shape = tuple(array.shape[1:])
    # Whole numbers beside other inputs are mostly ids, however much they look like pixels.
    may_be_pixels = array.dtype.kind == "f" or len(shape) > (1 if array.dtype == np.uint8 else 2)
    pictures = (reading.pictures if len(shape) == 3 else None) if shape and may_be_pixels else False
    values = Values(array[:, None] if array.ndim == 1 else array, source)
    strict = inputs or [_Input("", None, None, None, None)]
    seeds, spec = resolve(values, strict, replace(reading, pictures=pictures), stored)
    space = seeds.space if shape else replace(seeds.space, names=(name,))
    if spec.layout == "first" and not space.channels_first:
        shape = space.shape
    return replace(seeds, space=_typed(space, array.dtype.name, shape, source)), spec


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
    if left_out:
        notes.append(f"Entries that are not inputs: {', '.join(left_out)}.")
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
