"""What a valid input is: its shape, range and grid, in the user's units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, reading
from .columns import Column
from .form import Form, norms

distances = norms
WASHING_RULE = 2
_DAMAGED = "Restore it from a copy, or repeat the run."
_NUMBERS = ("low", "high", "grid", "scale")


@dataclass(frozen=True, eq=False)
class Space:
    """The set of valid inputs.

    `low`, `high`, `grid` and `scale` are numbers, or hold one number per feature.

    Attributes:
        kind: "image", "array", "table", "sparse", "parts", or another name in `SPACES`.
        grid: Values change in multiples of this. 0 means continuously.
        scale: The unit of a gradient step: a pixel level, or a column's standard deviation.
        parts: For models with several inputs, the space of each. A raw input is then one row that
            holds them all, flattened and in this order.
        given: For such a part, or a picture with its channels first, the
            NumPy type and the shape in which the user gave it.
        types: For a table, what the numbers in each column stand for.
        picture: Whether an array is a picture. By default its shape decides.
    """

    kind: str
    shape: tuple[int, ...]
    low: Any
    high: Any
    grid: Any = 0.0
    scale: Any = 1.0
    names: Sequence[str] = field(default=(), repr=False)
    parts: Mapping[str, "Space"] = field(default_factory=dict, repr=False)
    given: tuple[str, tuple[int, ...]] | None = field(default=None, repr=False)
    types: Sequence[Column] = field(default=(), repr=False)
    picture: bool | None = field(default=None, repr=False)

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
    def form(self) -> Form:
        from . import SPACES  # The forms import this module.

        if self.kind not in SPACES:
            raise InputError(f"Unknown space {self.kind!r}. Choose from {', '.join(SPACES)}.")
        return SPACES[self.kind](self)

    @cached_property
    def has_columns(self) -> bool:
        """Whether each feature has a separate range and unit."""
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
        return self.form.is_picture

    @property
    def channels_first(self) -> bool:
        """Whether the user keeps this picture's channels first. Here they are always last."""
        turned = (*self.shape[2:], *self.shape[:2])
        return self.given is not None and self.shape != self.given[1] == turned

    def as_given(self, values: Array) -> Array:
        """An input or a batch of them in the layout of the user's seeds."""
        return np.moveaxis(values, -1, -3) if self.channels_first else values

    def from_given(self, values: Array) -> Array:
        return np.moveaxis(values, -3, -1) if self.channels_first else values

    @property
    def has_pixels(self) -> bool:
        """Whether it is a picture, or other 8-bit data such as a film."""
        eight_bit = self.given is not None and self.given[0] == "uint8"
        return self.is_picture or (eight_bit and len(self.shape) > 1)

    @property
    def shows_pictures(self) -> bool:
        parts = self.parts.values() or [self]
        return self.form.shows_pictures or any(part.is_picture for part in parts)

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
        return any(column.kind in ("category", "date") for column in self.types)

    def with_columns(self, positions: Sequence[int]) -> "Space":
        """Of a table: only these columns, in this order."""
        numbers = {name: getattr(self, name)[[*positions]] for name in _NUMBERS}
        names = tuple(self.names[at] for at in positions)
        types = tuple(self.column_types[at] for at in positions)
        return replace(self, shape=(len(positions),), names=names, types=types, **numbers)

    @cached_property
    def fed(self) -> tuple[list[int] | None, "Space"]:
        """The columns that models get, or None for all, and the space of those."""
        positions = [at for at, column in enumerate(self.types) if not column.withheld]
        if len(positions) == len(self.types):
            return None, self
        return positions, self.with_columns(positions)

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
        """One part of a raw input or a batch of them, in the shape of that part's space."""
        part = self.parts[name]
        values = inputs[..., self.spans[name]].reshape((*inputs.shape[:-1], *part.shape))
        return values.astype(part.dtype, copy=False)

    def split(self, inputs: Array) -> dict[str, Array]:
        """A raw input or a batch of them by name, each part in the user's shape and type."""
        named = {}
        for name, part in self.parts.items():
            dtype, shape = part.given or (part.dtype, part.shape)
            values = part.as_given(self.part(name, inputs))
            named[name] = values.reshape((*inputs.shape[:-1], *shape)).astype(dtype)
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
        """Which inputs have lost what their seeds showed, and so are no findings."""
        return self.form.washed_out(seeds, inputs, rule)

    def distances(self, seed: Array, finding: Array) -> dict[str, float]:
        return self.form.distances(seed, finding)

    @property
    def suffix(self) -> str:
        return self.form.suffix

    def encode(self, values: Array) -> bytes:
        """The file that holds one input without loss."""
        return self.form.encode(values)

    def decode(self, path: Path) -> Array:
        with reading(path, "a saved input", _DAMAGED):
            return self.form.decode(path).reshape(self.shape).astype(self.dtype, copy=False)

    def to_config(self) -> dict[str, Any]:
        config: dict[str, Any] = {"kind": self.kind, "shape": self.shape}
        if self.parts:
            return config | {"parts": {name: part.to_config() for name, part in self.parts.items()}}
        config |= {name: np.asarray(getattr(self, name)).tolist() for name in _NUMBERS}
        config |= {"types": [column.to_config() for column in self.types]} if self.types else {}
        config |= {} if self.picture is None else {"picture": self.picture}
        return config | {"names": list(self.names)} | ({"given": self.given} if self.given else {})

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Space":
        if "parts" in config:
            return cls.of_parts({n: cls.from_config(part) for n, part in config["parts"].items()})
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
        if given := config.get("given"):
            given = (np.dtype(given[0]).name, tuple(map(int, given[1])))
        types = tuple(Column(**column) for column in config.get("types", ()))
        if types and len(types) != len(names):
            raise ValueError(f"{len(types)} types do not fit {len(names)} columns")
        space = cls(
            config["kind"],
            shape,
            low,
            high,
            grid,
            scale,
            names,
            {},
            given,
            types,
            config.get("picture"),
        )
        space.form.check()
        return space


def _side_by_side(parts: Mapping[str, Space], attribute: str) -> Array:
    numbers = (np.broadcast_to(getattr(part, attribute), part.shape) for part in parts.values())
    return np.concatenate([part.ravel() for part in numbers], dtype=float)
