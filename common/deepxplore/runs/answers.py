"""Models' answers that are too large for a journal's line, and so have a file beside it."""

import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.errors import reading
from .layout import DAMAGED


def encode(arrays: Mapping[str, Array]) -> bytes:
    """An .npz archive. Labels shrink to a fraction, while floats would only cost time."""
    labels = all(array.dtype.kind in "iu" for array in arrays.values())
    stored = {name: _narrowed(array) if labels else array for name, array in arrays.items()}
    buffer = io.BytesIO()
    (np.savez_compressed if labels else np.savez)(buffer, **stored)  # type: ignore[arg-type]
    return buffer.getvalue()


def _narrowed(labels: Array) -> Array:
    return labels.astype(np.min_scalar_type(labels.max())) if labels.min() >= 0 else labels


@dataclass(frozen=True)
class StoredAnswers:
    """An array per model, read each time that it is used."""

    path: Path
    field: str
    models: int

    def __len__(self) -> int:
        return self.models

    def __iter__(self) -> Iterator[Array]:
        return iter(self.load())

    def load(self) -> Array:
        with reading(self.path, "saved outputs", DAMAGED), np.load(self.path) as arrays:
            if len(answers := arrays[self.field]) != self.models:
                raise ValueError("it does not match the run's models")
            return answers
