"""The interface through which `repair` makes copies with a runtime's own quantiser.

A copy is made by running the same lines that the user is shown, so the two cannot drift apart.
"""

import io
import logging
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from pprint import pformat
from typing import Any

from ...core.environment import native_logs_muted
from ...core.text import plural

STATIC, DYNAMIC, FLOAT16, FLOAT32 = "static", "dynamic", "float16", "float32"


@dataclass(frozen=True)
class Recipe:
    """One way to convert the source.

    Attributes:
        kind: `STATIC`, which is calibrated, `DYNAMIC`, `FLOAT16` or `FLOAT32`.
        settings: The converter's, each as Python text.
        selective: Whether it can leave layers `in_float`.
    """

    title: str
    kind: str
    settings: Mapping[str, str] = field(default_factory=dict)
    selective: bool = True
    in_float: tuple[str, ...] = ()

    def __str__(self) -> str:
        if not self.in_float:
            return self.title
        return f"{self.title}, with {plural(len(self.in_float), 'layer')} left in float32"


class Quantiser(ABC):
    """Attributes:
    families: Recipes, by number format. The copy's format comes first, and then costlier ones.
        There are none for a copy that is not rounded.
    """

    families: list[list[Recipe]]

    @abstractmethod
    def script(self, recipe: Recipe, to: Path, calibration: Path) -> str:
        """Python that writes the copy. `calibration` holds [batches, rows, ...] for each input."""

    @abstractmethod
    def write(self, recipe: Recipe, to: Path, calibration: Path) -> None:
        """Do what the `script` does."""

    @abstractmethod
    def layers(self, recipe: Recipe, made: Path) -> list[str]:
        """Those that this recipe, which `made` a file, could leave in float, in running order."""

    @abstractmethod
    def unchanged(self) -> bytes:
        """The copy as it is, in one file."""


def listed(names: Sequence[str]) -> str:
    return pformat([*names], width=92, compact=True).replace("\n", "\n        ")


def reading_batches(calibration: Path) -> list[str]:
    return [
        f"data = dict(np.load({str(calibration)!r}))",
        "batches = [dict(zip(data, arrays)) for arrays in zip(*data.values())]",
    ]


def run_lines(lines: list[str], **names: Any) -> dict[str, Any]:
    """Returns the script's variables. Names from a model file must be in it only by `repr`."""
    with quietly():
        exec("\n".join(lines), names)
    return names


@contextmanager
def quietly() -> Iterator[None]:
    """Converters print, log and warn about each of the dozens of files that a search makes."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with (
            redirect_stdout(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
            native_logs_muted(),
        ):
            yield
    finally:
        logging.disable(level)
