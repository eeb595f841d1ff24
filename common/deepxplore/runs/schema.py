"""The fields that readers of a run folder rely on. Files may hold more."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

import msgspec

from ..judging.batch import ALREADY_DISAGREED, FOUND, NOT_FOUND, UNREADABLE

Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(ge=1)]


class _Named(TypedDict):
    name: str


class _Settings(TypedDict):
    method: _Named
    constraint: _Named
    oracle: _Named
    criteria: list[str | None]
    seeds: Count
    visits_per_seed: Count


class _Model(TypedDict):
    name: Any
    hash: str
    path: str | None
    preprocess: str | None
    output: str | None


class _Data(TypedDict):
    source: str
    available: Count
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


class _Coverage(TypedDict):
    definition: str | None
    models: list[_ModelCoverage]


class _Seconds(TypedDict):
    search: float
    total: float


class Info(TypedDict):
    complete: bool
    stopped: str | None
    settings: _Settings
    random_seed: Count
    models: Annotated[list[_Model], msgspec.Meta(min_length=1)]
    data: _Data
    notes: list[str]
    coverage: _Coverage
    counts: dict[str, Count]
    model_calls: Count
    seconds: _Seconds


class _Space(TypedDict):
    kind: Literal["image", "table", "sparse", "array"]
    shape: Annotated[list[Positive], msgspec.Meta(min_length=1)]


class Domain(TypedDict):
    space: _Space
    constraint: _Named
    class_names: list[Any]


class _Line(TypedDict):
    id: Count
    seed: Any
    visit: Count


class _Miss(_Line):
    reason: str


class _Split(_Line):
    file: str
    outputs: list[Any]
    seed_outputs: list[Any]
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


LINES = {FOUND: _Finding, ALREADY_DISAGREED: _Split, NOT_FOUND: _Miss, UNREADABLE: _Miss}


def checked(value: Any, kind: type) -> Any:
    """`value` itself. Raises a ValueError that names the field if it is not of this kind."""
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error
    return value
