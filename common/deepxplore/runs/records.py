"""The files of a run as typed records. Files may hold more fields than these."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import UNSET, Meta, Struct, UnsetType, field

from ..core.ledger import Phase
from ..judging.batch import ALREADY_DISAGREED, FOUND, NOT_FOUND, UNREADABLE
from ..spec.resolved import Count, Spec


class Part(TypedDict):
    """A method, constraint or oracle, followed by its settings."""

    name: str


class Data(Struct, frozen=True):
    source: str
    available: Count
    embedded: bool
    generated: bool
    notice: str


class _Covered(TypedDict):
    covered: Count
    total: Count | None


class _ModelCoverage(TypedDict):
    model: Any
    seeds: _Covered
    with_findings: _Covered
    skipped_layers: dict[str, str]


class Coverage(TypedDict):
    definition: str | None
    models: list[_ModelCoverage]


class Seconds(Struct, frozen=True):
    search: float
    total: float


class RunRecord(Spec, frozen=True, kw_only=True):
    """run.json: the spec, where and when it was carried out, and how far the run has come."""

    format: int
    started: str
    folder: str | None = None
    command: str | None = None
    batch_size: int
    versions: dict[str, str]
    machine: dict[str, Any]
    data: Data
    notes: list[str]
    cannot_resume: str | UnsetType = UNSET
    complete: bool
    stopped: str | None
    coverage: Coverage
    counts: dict[str, Count]
    model_calls: Count
    seconds: Seconds
    phases: dict[str, Phase] = field(default_factory=dict)


class _Space(TypedDict):
    kind: str
    shape: Annotated[list[Annotated[int, Meta(ge=1)]], Meta(min_length=1)]


class Domain(TypedDict):
    space: _Space
    constraint: Part
    class_names: list[Any]
    washing_rule: Literal[1, 2]
    grid: NotRequired[list[dict[str, Any]]]


class _Line(TypedDict):
    id: Count
    seed: Any
    visit: Count


class _Miss(_Line):
    reason: str


class _Split(_Line):
    file: str
    outputs: list[Any] | str
    seed_outputs: list[Any] | str
    dissenter: Count | None


class _Distance(TypedDict):
    l0: Count
    l1: float
    l2: float
    linf: float


class _Finding(_Split):
    seed_file: str
    iterations: Count
    distance: _Distance
    near_tie: NotRequired[bool]
    confidences: NotRequired[list[float | str]]
    changed: NotRequired[list[str]]
    twin_file: NotRequired[str]
    transform: NotRequired[dict[str, float]]


LINES = {FOUND: _Finding, ALREADY_DISAGREED: _Split, NOT_FOUND: _Miss, UNREADABLE: _Miss}
