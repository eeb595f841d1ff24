"""The interface of an adapter: one framework's way to recognise, run and hash a model."""

import copy
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array, pad_rows
from ...core.errors import InputError, reading
from ...core.files import file_hash
from ...core.shapes import Shape
from .engines.base import Engine


@dataclass(frozen=True)
class Loading:
    """What the user said about a model, as far as adapters need it."""

    name: str | None = None
    weights: Path | None = None
    allow_code: bool = False
    exclude_layers: Collection[str] = ()


@dataclass
class Pass:
    """What one call of a model shows, in its engine's tensors.

    Attributes:
        activation: The last one: "softmax", "sigmoid", "none" if there surely is none, or None.
        logits: What went into that softmax or sigmoid.
        layers: Each measured layer's output by path, channels last.
        convolutions: The paths of those layers that are convolutions.
        skipped: The reason for each layer that is not measured.
    """

    outputs: Any
    activation: str | None = None
    logits: Any = None
    layers: dict[str, Any] = field(default_factory=dict)
    convolutions: Collection[str] = ()
    skipped: dict[str, str] = field(default_factory=dict)


class Adapter(ABC):
    """Import the framework only once a model is recognised."""

    engine = Engine()
    network: Any = None
    """The Keras model, if it is one."""
    input_shape: Shape | None = None
    channels_first = False
    """Whether a model that declares no input shape may want images' channels first."""
    batch_independent = False
    """Whether an input's scores are the same, to float32 precision, in any batch."""
    rescales = False
    """Whether the model is known to scale 8-bit pixels by itself."""
    loss = ""
    """The name of the training loss, if known."""

    def __init__(self, source: Any, loading: Loading) -> None:
        self.source = source
        self.loading = loading
        self.name: str = loading.name or getattr(source, "__name__", type(source).__name__)

    @staticmethod
    @abstractmethod
    def recognises(source: Any) -> bool:
        """Whether it takes this object, or this `Path`."""

    @abstractmethod
    def run(self, batch: Any) -> Pass:
        """Call the model, in inference mode, on a preprocessed batch of the engine's tensors."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the weights, or of the files."""

    def build(self, example: Callable[[], Any]) -> None:  # noqa: B027
        """Make the weights of a model that has none until its first call."""

    def recipe(self) -> Callable[[], "Adapter"]:
        """A function that can be pickled, and makes this adapter on a machine without our files."""
        return partial(copy.copy, self)


class FileAdapter(Adapter):
    """A model that is a file or a folder."""

    source: Path

    def __init__(self, source: Path, loading: Loading) -> None:
        super().__init__(source.resolve(), loading)
        with reading(source, "a model", "Check the file."):
            self._hash = file_hash(*self.hashed_files())

    def hashed_files(self) -> list[Path]:
        return [self.source]

    def fingerprint(self) -> str:
        return self._hash

    def recipe(self) -> Callable[[], Adapter]:
        paths = [path for path in (self.source, *self.source.rglob("*")) if path.is_file()]
        files = {path.relative_to(self.source.parent): path.read_bytes() for path in paths}
        return partial(_from_bytes, type(self), self.source, files, self.loading)


def _from_bytes(
    kind: type[Adapter], source: Path, files: dict[Path, bytes], loading: Loading
) -> Adapter:
    # The original is best where it can be seen: an ONNX file may keep its weights beside it.
    originals = {source.parent / name: content for name, content in files.items()}
    if all(path.is_file() and path.read_bytes() == own for path, own in originals.items()):
        return kind(source, loading)
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        return kind(Path(folder, source.name), loading)


def has_suffix(source: Any, *suffixes: str) -> bool:
    return isinstance(source, Path) and source.suffix.lower() in suffixes


def only(items: Sequence[Any], what: str, name: str) -> Any:
    if len(items) != 1:
        raise InputError(
            f"Model {name} has {len(items)} {what}s, but one is needed. Wrap or export it with "
            f"the one {what} to test."
        )
    return items[0]


def in_fixed_batches(run: Callable[[Array], Array], inputs: Array, size: int) -> Array:
    """Run batches of exactly `size`, filling the last with copies of its last input."""
    batches = (pad_rows(inputs[at : at + size], size) for at in range(0, len(inputs), size))
    return np.concatenate([run(batch) for batch in batches])[: len(inputs)]
