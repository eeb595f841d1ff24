"""The interface through which `check` and the concolic method look inside a model."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, Generator
from ...core.ledger import passing
from .calls import Call
from .nested import mapped, row_count

INPUT = "the input"
"""The name under which an inspector shows a model's only input."""
PRECISIONS = ("float32", "float16", "bfloat16", "int8")
"""From the finest to the coarsest. Other integer types, and floats of 8 bits or fewer, count as
int8.
"""


def coarsest(types: Collection[str]) -> str:
    if any(name.startswith(("float8", "float4")) for name in types):
        return "int8"
    return next((precision for precision in PRECISIONS[::-1] if precision in types), "float32")


class Grid(NamedTuple):
    """The values that a quantised tensor can take."""

    step: float
    low: float
    high: float

    @classmethod
    def of(cls, scale: Any, zero: Any, dtype: Any) -> "Grid":
        low, high = ((end - np.float64(zero)) * scale for end in _ends(dtype))
        return cls(float(np.max(scale)), float(np.min(low)), float(np.max(high)))


def _ends(dtype: Any) -> tuple[int, int]:
    from ml_dtypes import iinfo  # It also knows the 4-bit types.

    return int(iinfo(dtype).min), int(iinfo(dtype).max)


class Inspector(ABC):
    """Runs a model with its inner tensors in view, as real numbers with a row per input.

    Attributes:
        precision: The coarsest of `PRECISIONS` that the model uses anywhere.
        grids: Those of its quantised tensors.
        outputs: The tensors that are its outputs. Known after a run.
    """

    name = "a jittered copy"
    """Under which its passes are counted."""
    can_jitter = lists_calls = False
    dynamic = False
    """Whether it quantises by the range of each batch, so that answers vary a little with that."""
    rows: int | None = None
    """The only batch size that the model takes, if there is one."""

    def __init__(self) -> None:
        self.precision = "float32"
        self.grids: dict[str, Grid] = {}
        self.outputs: list[str] = []

    @abstractmethod
    def run(
        self, batch: Any, wanted: Collection[str] | None = None, forced: Mapping[str, Array] = {}
    ) -> dict[str, Array]:
        """The `wanted` tensors, or all, in the order in which they are computed.

        What follows a `forced` tensor reads the forced value, but the computed one is returned.
        """

    def counted_run(
        self, batch: Any, wanted: Collection[str] | None = None, forced: Mapping[str, Array] = {}
    ) -> dict[str, Array]:
        with passing(self.name, "layers", row_count(batch)):
            return self.run(batch, wanted, forced)

    def calls(self, batch: Array, wanted: Collection[int] | None = None) -> list[Call]:
        """If it `lists_calls`: each operation of one pass. Only `wanted` ones keep their output."""
        raise NotImplementedError

    def layer_of(self, tensor: str) -> str:
        """The name by which the model's owner knows the layer that gave this tensor."""
        return tensor

    def jittered(self, rng: Generator) -> "Inspector":
        """The same model with its weights passed through `jitter`, if it `can_jitter`."""
        raise NotImplementedError


def jitter(weights: Array, rng: Generator) -> Array:
    """Weights moved at random to neighbouring values of their type.

    The moves have twice the variance of the error that rounding to this type left in them.
    """
    moves = rng.integers(12, size=weights.shape, dtype=np.int8)
    moves = (moves == 0).astype(np.int8) - (moves == 1)
    if (
        "float" in weights.dtype.name
    ):  # In every float type, neighbours differ by one in their bits.
        bits = weights.view(f"u{weights.itemsize}")
        moved = (bits + moves.astype(bits.dtype)).view(weights.dtype)
        with np.errstate(invalid="ignore"):
            usable = (
                np.isfinite(weights) & np.isfinite(moved) & (np.sign(moved) == np.sign(weights))
            )
        return np.where(usable, moved, weights)
    return np.clip(weights.astype(np.int32) + moves, *_ends(weights.dtype)).astype(weights.dtype)


def jitter_packed(packed: Array, bits: int, rng: Generator, *, signed: bool) -> Array:
    """`jitter` for bytes that each hold several integers."""
    shifts, top = np.arange(0, 8, bits, dtype=np.uint8), 2**bits - 1
    sign = 2 ** (bits - 1) if signed else 0  # With this bit flipped, signed values are in order.
    weights = (packed.view(np.uint8)[..., None] >> shifts & top) ^ sign
    moved = np.minimum(jitter(weights, rng), top) ^ sign
    return (moved << shifts).sum(axis=-1, dtype=np.uint8).view(packed.dtype)


def row_by_row(run: Any, batch: Any, forced: Mapping[str, Array], size: int) -> dict[str, Array]:
    """For runtimes: each input runs alone, or repeated to fill a fixed batch of `size`.

    A tensor of such a run belongs to that input, wherever its batch axis has gone.
    """
    rows = []
    for row in range(row_count(batch)):
        tensors = run(*mapped(itemgetter([row] * size), (batch, dict(forced))))
        batched = {name: t[0] for name, t in tensors.items() if t.shape[:1] == (size,)}
        rows.append(tensors | batched if size == 1 else batched)
    alike = (name for name in rows[0] if len({row[name].shape for row in rows}) == 1)
    return {name: np.stack([row[name] for row in rows]) for name in alike}
