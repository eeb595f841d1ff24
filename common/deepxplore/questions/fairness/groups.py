"""What a run records of the protected groups. docs/run-format.md describes the fields."""

import msgspec
from msgspec import Struct

from ...core.errors import reading
from ...runs import layout
from ...runs.run import Run
from ..differ.census import Direction

MEAN = "mean"
"""Stands where a decision would, for a model that gives a value."""
Interval = tuple[float, float]


class Errors(Struct, frozen=True, omit_defaults=True):
    """On the labelled `rows`. The rates are by the decision that counts as positive."""

    rows: int
    accuracy: float | None = None
    false_positive_rate: dict[str, float] = {}
    false_negative_rate: dict[str, float] = {}
    mean_absolute_error: float | None = None


class Group(Struct, frozen=True):
    """The rows with one value of a protected attribute.

    Attributes:
        differing, directions: Those whose twin gets another decision, and which.
        rate, interval: By decision, among the rows on which the model answers.
        ratio, ratio_interval: Against the group that gets that decision most often.
    """

    column: str
    value: str
    rows: int
    differing: int
    directions: list[Direction]
    rate: dict[str, float] = {}
    mean: float | None = None
    interval: dict[str, Interval] = {}
    ratio: dict[str, float] = {}
    ratio_interval: dict[str, Interval] = {}
    errors: Errors | None = None


class Proxy(Struct, frozen=True):
    """Shuffling these columns across two groups removes this `share` of their gap."""

    columns: list[str]
    share: float


class Gap(Struct, frozen=True):
    """The two groups of an attribute that differ most surely. `group` has the `lower` rate or mean.

    Attributes:
        interval: Of the ratio of the rates.
        significant: Whether it is more than chance, allowing for the number of comparisons.
        clear: Whether it is as surely under four fifths, or for means beyond the tolerance.
    """

    column: str
    decision: str
    group: str
    reference: str
    lower: float
    higher: float
    interval: Interval | None
    significant: bool
    clear: bool
    proxies: list[Proxy] = []


class Groups(Struct, frozen=True):
    """Older runs have no rates, and so no `gaps`.

    Attributes:
        tied: For each protected attribute, the columns that are tied to it.
        withheld: Whether the model gets none of the protected columns.
        ignored: Whether no score of a real row moves with the protected columns.
    """

    groups: list[Group]
    tied: dict[str, list[str]]
    gaps: list[Gap] = []
    favourable: str | None = None
    favourable_by_name: bool = False
    withheld: bool = False
    ignored: bool = False


def read_groups(run: Run) -> Groups:
    with reading(run.folder / layout.INFO, "a run's description", layout.DAMAGED):
        return msgspec.convert(run.info["real_rows"], Groups)
