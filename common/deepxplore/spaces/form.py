"""What a kind of input must define. The defaults suit any array of numbers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..core.arrays import Array, differs, flat
from ..core.text import plural

if TYPE_CHECKING:
    from .base import Space

Change = tuple[str, str, str]
"""What changed, and its value before and after, in words."""
Marked = list[tuple[str, bool]]
"""An input in pieces of text, each with whether it has changed."""


@dataclass(frozen=True)
class Form(ABC):
    """How the inputs of a space are saved, judged, measured and shown."""

    space: "Space"
    suffix: ClassVar[str]
    constraint: ClassVar[str | None] = None
    """The name of the one built-in constraint that suits, if the numbers are only codes."""
    shows_pictures: ClassVar[bool] = False
    """Whether `shown` gives a picture, although an input is none."""

    @abstractmethod
    def encode(self, values: Array) -> bytes:
        """The file that holds one input without loss."""

    @abstractmethod
    def decode(self, path: Path) -> Array:
        """The values in such a file. Any error counts as damage."""

    def check(self) -> None:  # noqa: B027
        """Raise ValueError if a stored space cannot be of this kind."""

    @property
    def is_picture(self) -> bool:
        return False

    def washed_out(self, seeds: Array, inputs: Array, rule: int) -> Array:
        """Which inputs have lost what their seeds showed."""
        return np.zeros(len(seeds), bool)

    def native(self, batch: Array) -> Any:
        """What a user's function gets, if that is not the array."""
        return None

    def reproduced(self, seeds: Array, inputs: Array, again: Array) -> Array:
        """Whether a transform gave these inputs `again`. Another version of a library may differ
        by a level, or by a tenth of a large change.
        """
        error, change = (
            np.square(flat((inputs - other) / self.space.scale)).mean(axis=1)
            for other in (again, seeds)
        )
        return error <= np.maximum(change / 100, 0 if self.space.has_columns else 1)

    def distances(self, seed: Array, finding: Array) -> dict[str, float]:
        return norms(seed, finding)

    def amount(self, size: float) -> str:
        return f"{size:.4g}"

    def distance_text(self, distance: Mapping[str, float]) -> str:
        noun = "value" if self.is_picture or self.space.parts else "feature"
        changed = f"{distance['l0']:,} of {plural(self.space.size, noun)} changed"
        if self.has_one_unit:
            return f"{changed}, by at most {self.amount(distance['linf'])}"
        return changed

    @property
    def has_one_unit(self) -> bool:
        """Whether the size of the largest change means something without its place."""
        return not self.space.has_columns

    def changes(self, seed: Array, finding: Array, part: str = "") -> list[Change]:
        """Each changed value, the largest change first. `part` names one of several inputs."""
        space, seed, finding = self.space, seed.ravel(), finding.ravel()
        changed = np.flatnonzero(differs(seed, finding))
        scale = np.broadcast_to(space.scale, space.shape).ravel()
        size = np.abs(finding[changed] - seed[changed]) / scale[changed]
        return [
            (
                space.names[at] if space.names else f"{part}[{at}]",
                self._text(at, seed[at]),
                self._text(at, finding[at]),
            )
            for at in changed[np.argsort(-size, kind="stable")]
        ]

    def row(self, values: Array) -> list[str]:
        """Every cell as text, if the input is a row that a page can show whole."""
        return []

    def _text(self, column: int, value: float) -> str:
        if self.space.types:
            return self.space.types[column].text(value)
        dtype = self.space.given[0] if self.space.given else ""
        return format(value, {"float32": ".7g", "int64": ".16g"}.get(dtype, ".12g"))

    def marked(self, seed: Array, finding: Array) -> list[Marked]:
        """The seed and the finding, if a report is to show them as running text."""
        return []

    def shown(self, seed: Array, finding: Array) -> tuple["Space", Array, Array]:
        """The space, seed and finding that a report draws."""
        return self.space, seed, finding


def norms(seed: Array, finding: Array) -> dict[str, float]:
    """How far a finding lies from its seed: values changed, and three norms of the change."""
    changed = differs(finding, seed)
    change = np.fmax(np.abs(finding[changed].astype(np.float64) - seed[changed]), 0)  # A gap is 0.
    return {
        "l0": len(change),
        "l1": float(change.sum()),
        "l2": float(np.sqrt(np.square(change).sum())),
        "linf": float(change.max(initial=0)),
    }
