"""What a valid input is: its shape, range and grid, in the user's own units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from ..core.arrays import Array, differs, flat
from .columns import Column

Kind = Literal["image", "table", "sparse", "array", "parts"]
WASHING_RULE = 2
_NUMBERS = ("low", "high", "grid", "scale")


@dataclass(frozen=True, eq=False)
class Space:
    """The set of valid inputs.

    `low`, `high`, `grid` and `scale` are numbers, or hold one number per feature.

    Attributes:
        kind: How an input is saved: PNG, a JSON object, its non-zero part, `.npy`, or `.npz`.
        grid: Values change in multiples of this. 0 means continuously.
        scale: The unit of a gradient step: a pixel level, or a column's standard deviation.
        parts: For models with several inputs, the space of each. A raw input is then one row that
            holds them all, flattened and in this order.
        given: For such a part, the NumPy type and the shape in which the user gave it.
        types: For a table, what the numbers in each column stand for.
    """

    kind: Kind
    shape: tuple[int, ...]
    low: Any
    high: Any
    grid: Any = 0.0
    scale: Any = 1.0
    names: Sequence[str] = field(default=(), repr=False)
    parts: Mapping[str, "Space"] = field(default_factory=dict, repr=False)
    given: tuple[str, tuple[int, ...]] | None = field(default=None, repr=False)
    types: Sequence[Column] = field(default=(), repr=False)

    @classmethod
    def of_parts(cls, parts: Mapping[str, "Space"]) -> "Space":
        low, high, grid, scale = (_side_by_side(parts, name) for name in _NUMBERS)
        return cls("parts", low.shape, low, high, grid, scale, parts=dict(parts))

    @classmethod
    def image(cls, height: int, width: int, channels: int) -> "Space":
        return cls("image", (height, width, channels), 0.0, 255.0, grid=1.0)

    @classmethod
    def binary(cls, names: Sequence[str]) -> "Space":
        return cls("sparse", (len(names),), 0.0, 1.0, grid=1.0, names=names)

    @cached_property
    def has_columns(self) -> bool:
        """Whether each feature has a range and a unit of its own."""
        return np.ndim(self.scale) > 0

    @cached_property
    def dtype(self) -> type[np.floating[Any]]:
        # Table cells such as timestamps do not fit float32 exactly.
        wide = self.has_columns or (self.given and not np.can_cast(self.given[0], np.float32))
        if self.parts:
            wide = any(part.dtype == np.float64 for part in self.parts.values())
        return np.float64 if wide else np.float32

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_picture(self) -> bool:
        if len(self.shape) == 3:
            return self.shape[2] in (1, 3) or self.kind == "image"
        return len(self.shape) == 2 and bool(0 < self.grid < 1)

    @property
    def has_pixels(self) -> bool:
        """Whether it is a picture, or other 8-bit data such as a picture with channels first."""
        eight_bit = self.given is not None and self.given[0] == "uint8"
        return self.is_picture or (eight_bit and len(self.shape) > 1)

    @property
    def shows_pictures(self) -> bool:
        return any(own.is_picture for own in self.parts.values() or [self])

    @property
    def feature_names(self) -> Sequence[str]:
        return self.names or [str(column) for column in range(self.size)]

    @cached_property
    def columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.feature_names)}

    @cached_property
    def column_types(self) -> Sequence[Column]:
        return self.types or [Column()] * self.size

    @property
    def has_text(self) -> bool:
        """Whether some column's numbers stand for categories or dates."""
        return any(own.kind in ("category", "date") for own in self.types)

    def frame(self, rows: Array, columns: Sequence[int] | None = None) -> Any:
        """Rows of a table as a pandas DataFrame, with the names and types that the user had."""
        import pandas

        names, types = self.feature_names, self.column_types
        columns = range(self.size) if columns is None else columns
        return pandas.DataFrame({names[at]: types[at].series(rows[:, at]) for at in columns})

    @cached_property
    def spans(self) -> dict[str, slice]:
        """The columns of each part."""
        ends = accumulate(part.size for part in self.parts.values())
        pairs = zip(self.parts.items(), ends, strict=True)
        return {name: slice(end - part.size, end) for (name, part), end in pairs}

    def part(self, name: str, inputs: Array) -> Array:
        """One part of a raw input or a batch of them, as its own space has it."""
        own = self.parts[name]
        values = inputs[..., self.spans[name]].reshape((*inputs.shape[:-1], *own.shape))
        return values.astype(own.dtype, copy=False)

    def split(self, inputs: Array) -> dict[str, Array]:
        """A raw input or a batch of them by name, each part in the user's own shape and type."""
        named = {}
        for name, own in self.parts.items():
            dtype, shape = own.given or (own.dtype, own.shape)
            named[name] = (
                self.part(name, inputs).reshape((*inputs.shape[:-1], *shape)).astype(dtype)
            )
        return named

    @cached_property
    def tolerance(self) -> Any:
        """The rounding error to forgive: none on whole numbers."""
        if self.parts:
            return _side_by_side(self.parts, "tolerance")
        size = np.maximum(np.abs(self.low), np.abs(self.high))
        error = 8 * np.finfo(self.dtype).eps * np.where(np.isfinite(size), size, 1)
        return np.where(np.asarray(self.grid) >= 1, 0, error).astype(self.dtype)

    def snap(self, seeds: Array, inputs: Array) -> Array:
        """Round each change to the grid. Unchanged values stay bit-identical."""
        if np.ndim(self.grid) == 0:
            if not self.grid:
                return inputs
            return seeds + np.rint((inputs - seeds) / self.grid) * self.grid
        grid = np.where(self.grid > 0, self.grid, 1)
        return np.where(self.grid > 0, seeds + np.rint((inputs - seeds) / grid) * grid, inputs)

    def washed_out(self, seeds: Array, inputs: Array, rule: int = WASHING_RULE) -> Array:
        """Pictures that keep under a quarter of their seed's contrast, or of which most pixels are
        newly clipped. Under rule 1, only the range from darkest to brightest counts.
        """
        if not self.is_picture or not len(seeds):
            spoilt = np.zeros(len(seeds), bool)
            for name, own in self.parts.items():
                spoilt |= own.washed_out(self.part(name, seeds), self.part(name, inputs), rule)
            return spoilt
        spoilt = np.ptp(flat(inputs), axis=1) < np.ptp(flat(seeds), axis=1) / 4
        if rule == 1:
            return spoilt
        before, after = (own.reshape(len(own), *self.shape[:2], -1) for own in (seeds, inputs))
        clipped = ((after <= self.low) | (after >= self.high)) & (after != before)
        spoilt |= flat(reduce(np.logical_or, np.moveaxis(clipped, 3, 0))).mean(axis=1) > 0.5
        return spoilt | (_contrasts(after) < _contrasts(before) / 4).any(axis=0)

    def to_config(self) -> dict[str, Any]:
        config: dict[str, Any] = {"kind": self.kind, "shape": self.shape}
        if self.parts:
            return config | {"parts": {name: own.to_config() for name, own in self.parts.items()}}
        config |= {name: np.asarray(getattr(self, name)).tolist() for name in _NUMBERS}
        config |= {"types": [own.to_config() for own in self.types]} if self.types else {}
        return config | {"names": list(self.names)} | ({"given": self.given} if self.given else {})

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Space":
        if config["kind"] == "parts":
            return cls.of_parts({n: cls.from_config(own) for n, own in config["parts"].items()})
        low, high, grid, scale = (
            np.array(value, float) if isinstance(value, list) else float(value)
            for value in (config[name] for name in _NUMBERS)
        )
        shape, names = tuple(int(side) for side in config["shape"]), tuple(config["names"])
        for numbers in (low, high, grid, scale):
            if np.broadcast_shapes(np.shape(numbers), shape) != shape or np.isnan(numbers).any():
                raise ValueError(f"a range does not fit the shape {shape}, or holds NaN")
        if names and shape != (len(names),):
            raise ValueError(f"{len(names)} names do not fit the shape {shape}")
        if config["kind"] == "image" and (len(shape) != 3 or np.ndim(low + high + grid + scale)):
            raise ValueError("images need three sides, and one range")
        if given := config.get("given"):
            given = (np.dtype(given[0]).name, tuple(map(int, given[1])))
        types = tuple(Column(**own) for own in config.get("types", ()))
        if types and len(types) != len(names):
            raise ValueError(f"{len(types)} types do not fit {len(names)} columns")
        return cls(config["kind"], shape, low, high, grid, scale, names, given=given, types=types)


def _contrasts(pictures: Array) -> Array:
    """The standard deviation and the mean deviation within channels. Few pixels sway the second."""
    channels = np.moveaxis(pictures, 3, 1).reshape(len(pictures), pictures.shape[3], -1)
    deviations = flat(np.abs(channels - channels.mean(axis=2, keepdims=True)))
    squares = np.einsum("bi,bi->b", deviations, deviations) / deviations.shape[1]
    return np.stack([np.sqrt(squares), deviations.mean(axis=1)])


def _side_by_side(parts: Mapping[str, Space], attribute: str) -> Array:
    numbers = (np.broadcast_to(getattr(own, attribute), own.shape) for own in parts.values())
    return np.concatenate([own.ravel() for own in numbers], dtype=float)


def distances(seed: Array, finding: Array) -> dict[str, float]:
    """How far a finding lies from its seed: values changed, and three norms of the change."""
    changed = differs(finding, seed)
    change = np.fmax(np.abs(finding[changed].astype(np.float64) - seed[changed]), 0)  # A gap is 0.
    return {
        "l0": len(change),
        "l1": float(change.sum()),
        "l2": float(np.sqrt(np.square(change).sum())),
        "linf": float(change.max(initial=0)),
    }
