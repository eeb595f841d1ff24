"""What a request was resolved to. A run stores it, and nothing guesses again."""

from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from ..core.arrays import Array
from ..models.spec import ModelSpec, Source
from ..readers.spec import SeedsSpec
from ..search.problem import Problem
from ..search.schedule import Schedule

Count = Annotated[int, Meta(ge=0)]


class Settings(Struct, frozen=True):
    """`resize` is the method for image files unless it was bilinear, and `labels` is a hash."""

    method: dict[str, Any]
    constraint: dict[str, Any]
    oracle: dict[str, Any]
    criteria: list[str | None]
    shrink: bool
    seeds: Count
    visits_per_seed: Count
    coverage_goal: float | None = None
    resize: str | UnsetType = UNSET
    custom_criteria: list[dict[str, Any]] = []
    labels: str | UnsetType = UNSET


class DatasetSpec(Struct, frozen=True):
    """`data` is the path of the data, or None for the embedded seeds."""

    name: str
    weights: str | None
    models: str | None
    data: str | None


class StoredRequest(Struct, frozen=True):
    """The request as a `plan`, the folder that its paths start from, and the hardware."""

    folder: str
    plan: dict[str, Any] | None = None
    device: str = "auto"
    workers: int | None = None
    on_cluster: bool = False


class Spec(Struct, frozen=True, kw_only=True):
    """docs/run-format.md describes the fields."""

    question: dict[str, Any]
    request: StoredRequest | UnsetType = UNSET
    dataset: DatasetSpec | UnsetType = UNSET
    models: Annotated[list[ModelSpec], Meta(min_length=1)]
    overrides: dict[str, Any] | None = None
    reading: SeedsSpec | None = None
    label_classes: dict[str, int] = {}
    settings: Settings
    random_seed: Count
    sources: dict[str, Source] = {}

    def __post_init__(self) -> None:
        settings = self.settings
        parts = (self.question, settings.method, settings.constraint, settings.oracle)
        if not all(isinstance(part.get("name"), str) for part in parts):
            raise ValueError("a part has no name")
        if len(settings.criteria) != len(self.models):
            raise ValueError("it has not one criterion per model")


@dataclass(frozen=True)
class Setup:
    """A spec, with the objects that were built from it. `labels` has NaN where a seed has none."""

    spec: Spec
    problem: Problem
    schedule: Schedule
    labels: Array | None
    class_names: list[str]
    notes: list[str]
    loading_seconds: float
