"""The files of a run as typed records. Files may hold more fields than these."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import UNSET, Meta, Struct, UnsetType

from ..judging.batch import ALREADY_DISAGREED, FOUND, NOT_FOUND, UNREADABLE
from ..judging.robustness import Robustness
from ..judging.tables.census import RealRows
from ..judging.tables.segments import Segment

Count = Annotated[int, Meta(ge=0)]


class Part(TypedDict):
    """A method, constraint or oracle, followed by its settings."""

    name: str


class Settings(Struct, frozen=True):
    method: dict[str, Any]
    constraint: dict[str, Any]
    oracle: dict[str, Any]
    criteria: list[str | None]
    shrink: bool
    seeds: Count
    visits_per_seed: Count
    coverage_goal: float | None = None
    resize: str | UnsetType = UNSET
    """How image files were resized, unless by Pillow's bilinear filter."""
    custom_criteria: list[dict[str, Any]] = []
    labels: str | UnsetType = UNSET
    """A hash of the labels."""

    def __post_init__(self) -> None:
        for part in (self.method, self.constraint, self.oracle):
            if not isinstance(part.get("name"), str):
                raise ValueError("a part has no name")


class ModelRecord(Struct, frozen=True):
    name: Any
    hash: str
    path: str | None
    preprocess: str | None
    output: str | None
    preprocessing: dict[str, Any] | None = None
    opaque: bool = False


class Data(Struct, frozen=True):
    source: str
    available: Count
    embedded: bool
    generated: bool
    notice: str


class DatasetRecord(Struct, frozen=True):
    name: str
    weights: str | None
    models: str | None


class Request(Struct, frozen=True):
    """What `resume` needs: the plan, the folder that its paths start from, and the hardware."""

    folder: str
    plan: dict[str, Any] | None = None
    device: str = "auto"
    workers: int | None = None
    on_cluster: bool = False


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


class Progress(Struct, frozen=True, kw_only=True):
    """The part of run.json that changes as the run goes on."""

    complete: bool
    stopped: str | None
    coverage: Coverage
    counts: dict[str, Count]
    model_calls: Count
    seconds: Seconds


class RunRecord(Progress, frozen=True, kw_only=True):
    format: int
    started: str
    folder: str | None = None
    command: str | None = None
    dataset: DatasetRecord | UnsetType = UNSET
    request: Request | UnsetType = UNSET
    settings: Settings
    random_seed: Count
    batch_size: int
    versions: dict[str, str]
    machine: dict[str, Any]
    models: Annotated[list[ModelRecord], Meta(min_length=1)]
    data: Data
    notes: list[str]
    real_rows: RealRows | UnsetType = UNSET
    segments: list[Segment] | UnsetType = UNSET
    robustness: Robustness | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        if len(self.settings.criteria) != len(self.models):
            raise ValueError("it has not one criterion per model")


class _Space(TypedDict):
    kind: Literal["image", "table", "sparse", "array", "parts"]
    shape: Annotated[list[Annotated[int, Meta(ge=1)]], Meta(min_length=1)]


class Domain(TypedDict):
    space: _Space
    constraint: Part
    class_names: list[Any]
    washing_rule: NotRequired[Literal[1, 2]]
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
