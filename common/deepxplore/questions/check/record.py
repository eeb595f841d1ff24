"""check.json: the verdict of `check`, beside the run that searched for it."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from ...core.arrays import Array
from ...core.errors import reading
from ...core.files import write_atomically
from ...runs import layout
from ...spaces import Space
from .causes import Share
from .layers import Layer
from .verdict import Word


class Shown(Struct, frozen=True):
    """A saved input: its seed's name, what was done to that, and each model's answer."""

    file: str
    seed: Any
    probe: str
    outputs: list[Any]
    gap: float | str


class CheckRecord(Struct, frozen=True, kw_only=True):
    """docs/run-format.md describes the fields."""

    verdict: Word
    passed: bool
    layer: str | None = None
    cause: str | None = None
    stage: str | None = None
    example: Any = None
    agreement: float | None = None
    interval: tuple[float, float] | None = None
    min_agreement: float | None = None
    signal_lost: float | None = None
    accuracy: tuple[float, float] | None = None
    seeds: int = 0
    seeds_needed: int = 0
    probes: int = 0
    precision: str | None = None
    error: float = 0.0
    largest_gap: float = 0.0
    largest_gap_found: float = 0.0
    failures: int = 0
    ties: int = 0
    batch_dependence: float = 0.0
    dynamic: bool = False
    layers: list[Layer] = []
    rounding: list[Share] = []
    evidence: list[Shown] = []
    notes: list[str] = []


Record = TypeVar("Record", bound=CheckRecord)


def save_evidence(folder: Path, space: Space, number: int, values: Array) -> str:
    name = f"evidence/{number:06d}{space.suffix}"
    try:
        (folder / name).parent.mkdir(exist_ok=True)
        write_atomically(folder / name, space.encode(values))
    except OSError as error:
        raise layout.unwritable(folder, error) from error
    return name


def write_check(folder: Path, record: CheckRecord) -> None:
    try:
        layout.write_json(folder / layout.CHECK, msgspec.to_builtins(record), indent=2)
    except OSError as error:
        raise layout.unwritable(folder, error) from error


def read_check(folder: Path, kind: type[Record] = CheckRecord) -> Record | None:  # type: ignore[assignment]
    if not (path := folder / layout.CHECK).is_file():
        return None
    with reading(path, "a check's verdict", layout.DAMAGED):
        return msgspec.convert(layout.read_json(path), kind)
