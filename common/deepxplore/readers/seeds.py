"""Seeds: inputs that can be read by position, so that large sets never sit in memory."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..spaces import Space


class UnreadableSeedError(InputError):
    """One seed cannot be read. The run names it and goes on."""


@dataclass(frozen=True, eq=False)
class Seeds:
    """A set of inputs in the user's units.

    Attributes:
        names: What findings call each seed: its index in the source, or a file or row name.
        read: Gives the seed at a position, or raises `UnreadableSeedError`.
        source: Where the seeds come from, in words.
        stand_in: If these are embedded seeds, a sentence that says so and how to get real ones.
        generated: Whether code made the seeds up.
        identify: Hashes the seed at a position, where that is quicker than reading it.
        resized: Whether they are image files, which are brought to one size as they are read.
        labels: The true answers, where the source has them. The search never reads them.
        label_column: The column of a table that they came from, if one was asked for.
        lines: For a table of text, the line of the file on which each row ends.
    """

    space: Space
    names: Sequence[int] | Sequence[str] = field(repr=False)
    read: Callable[[int], Array] = field(repr=False)
    source: str = "an array"
    stand_in: str = ""
    generated: bool = False
    labels: Array | None = field(default=None, repr=False)
    class_names: Sequence[str] = field(default=(), repr=False)
    notes: tuple[str, ...] = ()
    identify: Callable[[int], str] | None = field(default=None, repr=False)
    resized: bool = False
    resize_method: str = "bilinear"
    label_column: str = ""
    lines: Array | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not len(self.names):
            raise InputError(f"{self.source} holds no inputs. Give at least one.")

    def __len__(self) -> int:
        return len(self.names)

    def load(self, positions: Sequence[int] | Array) -> Array:
        batch = np.empty((len(positions), *self.space.shape), self.space.dtype)
        if len(self.space.shape) == 1 and len(positions) > 256:  # Quicker for many short rows.
            return np.array([*map(self.read, map(int, positions))], batch.dtype).reshape(
                batch.shape
            )
        for row, position in enumerate(positions):
            batch[row] = np.asarray(self.read(int(position))).reshape(batch.shape[1:])
        return batch

    def batches(self, size: int, unreadable: list[str] | None = None) -> Iterator[Array]:
        """All readable seeds in order. Messages about the others go to `unreadable`."""
        rows: list[Array] = []
        for position in range(len(self)):
            try:
                rows.append(self.load([position]))
            except UnreadableSeedError as error:
                if unreadable is not None:
                    unreadable.append(str(error))
            if rows and (len(rows) == size or position == len(self) - 1):
                yield np.concatenate(rows)
                rows = []

    def sample(self, size: int = 8) -> Array:
        """The first few readable seeds."""
        unreadable: list[str] = []
        for batch in self.batches(size, unreadable):
            return batch
        raise InputError(f"No input in {self.source} can be read. The first: {unreadable[0]}")

    def is_readable(self, position: int) -> bool:
        with suppress(UnreadableSeedError):
            return self.read(position) is not None
        return False

    def readable(self) -> tuple["Seeds", list[str]]:
        """Those that can be read, and a message for each of the others."""
        positions, messages = [], []
        for position in range(len(self)):
            try:
                self.read(position)
                positions.append(position)
            except UnreadableSeedError as error:
                messages.append(str(error))
        return self.select(positions), messages

    def spread(self, size: int) -> Array:
        """Readable seeds from all over the set, since it may be sorted by class or by value."""
        size = min(size, max(2, 2**28 // self.space.size))  # Whole photographs are large.
        positions = np.unique(np.linspace(0, len(self) - 1, size).round().astype(int))
        with suppress(InputError):
            return self.select(positions).sample(size)
        return self.sample(size)

    def select(self, positions: Sequence[int] | Array) -> "Seeds":
        """The seeds at these positions, under their old names."""
        chosen = [int(position) for position in positions]
        identify = self.identify
        return replace(
            self,
            identify=identify and (lambda position: identify(chosen[position])),
            names=[self.names[position] for position in chosen],  # type: ignore[arg-type]
            read=lambda position: self.read(chosen[position]),
            labels=None if self.labels is None else self.labels[chosen],
            lines=None if self.lines is None else self.lines[chosen],
        )

    def line(self, position: int) -> int | None:
        return None if self.lines is None else int(self.lines[position])

    def digest(self, position: int) -> str:
        """A short hash of one seed's values; empty if it cannot be read."""
        if self.identify:
            return self.identify(position)
        with suppress(UnreadableSeedError):
            return digest(self.load([position])[0])
        return ""


def digest(values: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(values).data).hexdigest()[:16]
