"""The interface of an adapter: one framework's way to recognise, run and hash a model."""

import copy
import inspect
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array
from ...core.devices import Device
from ...core.errors import InputError, reading
from ...core.files import file_hash, real_path
from ...core.shapes import Shape
from ...spaces import Space
from ..preprocessing import Preprocessing
from .engines.base import Engine
from .inspection import Inspector


@dataclass(frozen=True)
class Loading:
    """What the user said about a model, as far as adapters need it."""

    name: str | None = None
    weights: Path | None = None
    allow_code: bool = False
    exclude_layers: Collection[str] = ()


class Input(NamedTuple):
    """What a model declares of one input: its shape without the batch axis, and its NumPy type."""

    shape: Shape | None
    dtype: Any = np.float32


@dataclass
class Pass:
    """What one call of a model shows, in its engine's tensors.

    Attributes:
        outputs: A tensor, or several in tuples and dicts.
        last_activation: Given one of them: "softmax" or "sigmoid" with what went into it, "none" if
            there surely is no such activation, or None.
        layers: Each measured layer's output by path, channels last.
        convolutions: The paths of those layers that are convolutions.
        skipped: The reason for each layer that is not measured.
        returned: All that the model itself returned, of any type, if that is not just `outputs`.
    """

    outputs: Any
    last_activation: Callable[[Any], tuple[str | None, Any]] = lambda output: (None, None)
    layers: dict[str, Any] = field(default_factory=dict)
    convolutions: Collection[str] = ()
    skipped: dict[str, str] = field(default_factory=dict)
    returned: dict[str, Array] = field(default_factory=dict)


class Adapter(ABC):
    """Import the framework only once a model is recognised."""

    engine = Engine()
    network: Any = None
    """The Keras model, if it is one."""
    estimator: Any = None
    """The scikit-learn estimator, if it is one."""
    inputs: Mapping[str, Input] = MappingProxyType({})
    """The inputs that the model declares, by name."""
    dtype: Any = None
    """The type of inputs that it does not declare. None tries the seeds' own, and then float32."""
    channels_first = False
    """Whether a model that declares no input shape may want images' channels first."""
    batch_independent = False
    """Whether an input's scores are the same, to float32 precision, in any batch."""
    rescales = False
    """Whether the model is known to take 8-bit pixels as they are."""
    opaque = False
    """Whether two models with the same `fingerprint` may still differ."""
    takes_missing = False
    """Whether NaN in a row of a table means something to it."""
    takes_tables = False
    """Whether it gets a table's columns in their own types. Such a model's outputs may be flat."""
    columns: Sequence[str] = ()
    categories: Mapping[str, Sequence[Any]] = MappingProxyType({})
    """The columns, and the categories by column, that it was fitted on, as far as it tells."""
    space_kind: str | None = None
    """The only kind of seeds that it takes, if it does not take arrays."""
    values_per_input = 0
    """About how many activations an input causes, if neither its size nor layers show that."""
    most_rows = 0
    """Its largest batch, if that is larger than the device's."""
    loss = ""
    """The name of the training loss, or another word on its purpose, such as "regressor"."""
    preprocessing: Preprocessing | None = None
    output: str | None = None
    class_names: Sequence[str] = ()
    """These three are what its publisher says, if anything."""
    gives_labels = False
    """Whether its `class_names` are what it answers with, and no mere description."""
    notes: Sequence[str] = ()
    """What running it has shown that the user should know."""

    def __init__(self, source: Any, loading: Loading) -> None:
        self.source = source
        self.loading = loading
        self.name: str = loading.name or getattr(source, "__name__", type(source).__name__)

    @property
    def input_shape(self) -> Shape | None:
        """Of its only input."""
        return next(iter(self.inputs.values())).shape if len(self.inputs) == 1 else None

    @staticmethod
    @abstractmethod
    def recognises(source: Any) -> bool:
        """Whether it takes this object, or this `Path`."""

    @classmethod
    def open(cls, source: Any, loading: Loading) -> "Adapter":
        """Override this if only the source's files tell which adapter it needs."""
        return cls(source, loading)

    @staticmethod
    def full_name(text: str) -> str | None:
        """For a text of its own that is no path: one that names the model from any folder.

        That text is then its source.
        """
        return None

    @abstractmethod
    def run(self, batch: Any) -> Pass:
        """Call the model, in inference mode, on a preprocessed batch of the engine's tensors.

        Several inputs come as a dict by name.
        """

    def run_with_layers(self, batch: Any) -> Pass:
        """Override this if showing the layers costs something, so that `run` can leave them out."""
        return self.run(batch)

    def run_reduced(self, batch: Any, reduce: Callable[[Any], Any]) -> Pass:
        """With each layer's output passed through `reduce`. Override it to do that early."""
        result = self.run_with_layers(batch)
        result.layers = {path: reduce(output) for path, output in result.layers.items()}
        return result

    def returned(self, batch: Any) -> dict[str, Array]:
        """For an adapter that computes in NumPy: the model's results as they are, by name."""
        result = self.run(batch)
        return result.returned or named_tensors(result.outputs)

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the weights, or of the files."""

    def inspector(self) -> Inspector | None:
        """For `check`: a way to the model's inner tensors, if there is one."""
        return None

    def place(self, device: str | Device) -> None:
        self.engine.place(device)

    def set_space(self, space: Space) -> None:  # noqa: B027
        """Say what the numbers in a raw input stand for. A run calls this on a shallow copy."""

    def needs_text(self, numbers: Array) -> bool:
        """Whether these rows of a table's numeric columns are not enough for it."""
        return False

    def settled(self, example: Callable[[], Any]) -> "Adapter":
        """The adapter to use, for a model that shows what it is only on its first batch."""
        return self

    def recipe(self) -> Callable[[], "Adapter"]:
        """A function that can be pickled, and makes this adapter on a machine without our files."""
        return partial(copy.copy, self)


class FileAdapter(Adapter):
    """A model that is a file or a folder."""

    source: Path

    def __init__(self, source: Path, loading: Loading) -> None:
        super().__init__(real_path(source), loading)
        with reading(source, "a model", "Check the file."):
            self._hash = file_hash(*self.hashed_files())

    def hashed_files(self) -> list[Path]:
        return [self.source]

    def shipped_files(self) -> list[Path]:
        """What a worker needs. All lie in the folder that holds the source."""
        return [path for path in (self.source, *self.source.rglob("*")) if path.is_file()]

    def fingerprint(self) -> str:
        return self._hash

    def recipe(self) -> Callable[[], Adapter]:
        paths = self.shipped_files()
        files = {path.relative_to(self.source.parent): path.read_bytes() for path in paths}
        return partial(_from_bytes, type(self), self.source, files, self.loading)


def _from_bytes(
    kind: type[Adapter], source: Path, files: dict[Path, bytes], loading: Loading
) -> Adapter:
    originals = {source.parent / name: content for name, content in files.items()}
    if all(path.is_file() and path.read_bytes() == content for path, content in originals.items()):
        return kind(source, loading)
    folder = tempfile.TemporaryDirectory()
    for name, content in files.items():
        Path(folder.name, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder.name, name).write_bytes(content)
    adapter = kind(Path(folder.name, source.name), loading)
    # It may open its files again, as when it moves to a GPU.
    weakref.finalize(adapter, folder.cleanup)
    return adapter


def has_suffix(source: Any, *suffixes: str) -> bool:
    return isinstance(source, Path) and source.suffix.lower() in suffixes


def named_tensors(outputs: Any, prefix: str = "") -> dict[str, Any]:
    """The tensors in nested tuples and dicts, by their keys or positions."""
    if hasattr(outputs, "shape"):
        return {prefix: outputs}
    if hasattr(outputs, "_asdict") or is_dataclass(outputs):
        outputs = outputs._asdict() if isinstance(outputs, tuple) else vars(outputs)  # type: ignore[attr-defined]
    if not isinstance(outputs, Mapping | list | tuple):
        return {}
    found = {}
    for key, inner in outputs.items() if isinstance(outputs, Mapping) else enumerate(outputs):
        found.update(named_tensors(inner, f"{prefix}.{key}" if prefix else str(key)))
    return found


def call_with(function: Any, batch: Any, signature_of: Any = None) -> Any:
    """Several inputs go by keyword, or as one dict if there are no such parameters."""
    if not isinstance(batch, dict):
        return function(batch)
    try:
        inspect.signature(signature_of or function).bind(**batch)
    except (TypeError, ValueError):
        return function(batch)
    return function(**batch)


def unused(path: str, taken: Collection[str]) -> str:
    """The path, with a number for each further call of a shared layer."""
    name, count = path, 1
    while name in taken:
        count += 1
        name = f"{path}#{count}"
    return name


def only(items: Sequence[Any], what: str, name: str) -> Any:
    if len(items) != 1:
        raise InputError(f"Model {name} has {len(items)} {what}s, but one is needed.")
    return items[0]
