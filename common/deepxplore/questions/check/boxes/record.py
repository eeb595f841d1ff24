"""What check.json adds for detectors."""

from msgspec import field

from ....judging.precision import Precision
from ..record import CheckRecord


class BoxRecord(CheckRecord, frozen=True, kw_only=True):
    """`boxes` are the source's, kept or clearly lost. `map` takes those for the truth."""

    boxes: int = 0
    differences: dict[str, int] = field(default_factory=dict)
    map: Precision | None = None
