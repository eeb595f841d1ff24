"""Each neuron's range and deviation over a training set, and the file that keeps them."""

import io
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, brief, reading
from ..core.files import must_exist, write_atomically
from ..readers.files import open_archive

FORMAT = 1
_ARRAYS = ("low", "high", "mean", "deviation")
_FACTS = ("layers", "granularity", "count", "model", "model_hash", "preprocess")


@dataclass(frozen=True, eq=False)
class Profile:
    """Make one with `dx.profile`. The arrays hold a value per neuron, in the order of `layers`."""

    layers: dict[str, int]
    low: Array = field(repr=False)
    high: Array = field(repr=False)
    mean: Array = field(repr=False)
    deviation: Array = field(repr=False)
    count: int
    granularity: str = "channel"
    model: str = ""
    model_hash: str = ""
    preprocess: str = "none"
    source: str = "The profile"

    @classmethod
    def of(cls, batches: Iterable[Array], layers: Mapping[str, int], **facts: str) -> "Profile":
        """From neuron values [inputs, neurons], in one pass."""
        size, count = sum(layers.values()), 0
        low, high = np.full(size, np.inf), np.full(size, -np.inf)
        mean, squares = np.zeros(size), np.zeros(size)
        for values in filter(len, batches):
            low, high = np.minimum(low, values.min(axis=0)), np.maximum(high, values.max(axis=0))
            # Chan's update, which stays exact for neurons far from zero.
            shift = values.mean(axis=0, dtype=float) - mean
            share = len(values) / (count + len(values))
            squares += len(values) * values.var(axis=0, dtype=float) + count * share * shift**2
            mean, count = mean + share * shift, count + len(values)
        if not count:
            raise InputError("No input gave finite activations, so there is nothing to profile.")
        return cls(dict(layers), low, high, mean, np.sqrt(squares / count), count, **facts)

    def save(self, path: str | Path) -> None:
        """Write an .npz archive of plain arrays, under exactly this name."""
        header = json.dumps({"format": FORMAT, **{name: getattr(self, name) for name in _FACTS}})
        buffer = io.BytesIO()
        np.savez(buffer, header=header, **{name: getattr(self, name) for name in _ARRAYS})
        try:
            write_atomically(Path(path), buffer.getvalue())
        except OSError as error:
            raise InputError(
                f"{path} cannot be written ({brief(error)}). Give another path."
            ) from error

    @classmethod
    def load(cls, path: str | Path) -> "Profile":
        with reading(path, "a coverage profile", "Make one with `deepxplore profile`."):
            with must_exist(Path(path)).open("rb") as file:
                if file.read(2) != b"PK":
                    raise ValueError("it is not an .npz archive")
            open_archive(Path(path)).close()
            with np.load(path, allow_pickle=False) as stored:
                header = json.loads(str(stored["header"]))
                if header["format"] != FORMAT:
                    raise InputError(
                        f"{path} has format {header['format']!r}, but this release reads format "
                        f"{FORMAT}. Upgrade deepxplore."
                    )
                arrays = {name: stored[name].astype(float) for name in _ARRAYS}
            if any(array.shape != (sum(header["layers"].values()),) for array in arrays.values()):
                raise ValueError("its arrays do not match its layers")
            return cls(**{name: header[name] for name in _FACTS}, **arrays, source=str(path))

    def check(self, model: str, model_hash: str, preprocess: str) -> None:
        """Refuse a model other than the one profiled. Its layers are compared by the criterion."""
        # Earlier releases hashed a network's weights alone, and functions in a way now gone.
        same = self.model_hash in (model_hash, model_hash.partition("+")[0])
        unknowable = model_hash.startswith("fn:") and not self.model_hash.startswith("fn:")
        if self.model_hash and not (same or unknowable):
            cause = f"other weights or layers (those of {self.model})"
        elif self.model_hash and self.preprocess != preprocess:
            cause = f"preprocessing {self.preprocess}, not {preprocess}"
        else:
            return
        raise InputError(
            f"{self.source} does not belong to model {model}: it was made with {cause}. Make a "
            "new one with `deepxplore profile`."
        )
