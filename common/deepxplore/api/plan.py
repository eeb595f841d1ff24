"""Everything that defines a run, as data, and how it is to be carried out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..cluster.hardware import Hardware
from ..constraints import CONSTRAINTS
from ..constraints.windows import as_pair
from ..core.errors import InputError, check_number
from ..core.parts import Registry, describe, is_custom
from ..core.resizing import Resizing
from ..core.text import names_in
from ..methods import METHODS
from ..oracles import ORACLES, PerOutput
from ..runs.describe import plain_data


@dataclass(frozen=True)
class Plan:
    """`explore` describes most of these.

    Attributes:
        dataset: The name of a data set, which brings the models and seeds. `data`, `weights` and
            `model_set` go with it.
        method, constraint, oracle: A name, a part, or the record of a built-in part.
        settings: For the parts that are named or left to their default, such as `lambda1`, `size`
            or `threshold`. One that no part of the run has is refused, unless it is `optional`.
    """

    models: Sequence[Any] = ()
    seeds: Any = None
    preprocess: Any = None
    output: Any = None
    layout: Any = None
    input_size: Any = None
    resize: str | None = None
    class_names: Any = None
    ignore_columns: Collection[str] = ()
    dataset: str | None = None
    data: str | None = None
    weights: str | None = None
    model_set: str | None = None
    method: Any = "guided"
    constraint: Any = None
    oracle: Any = None
    criterion: Any = "auto"
    settings: Mapping[str, Any] = field(default_factory=dict)
    optional: Collection[str] = ()
    tolerance: float | Mapping[str, float] | None = None
    max_seeds: int | None = None
    revisit: bool = False
    shrink: bool | None = None
    coverage_goal: float | None = None
    batch_size: int | None = None
    seed: int = 0
    fixed: Collection[str] = ()
    labels: Any = None
    keep_columns: Collection[str] = ()
    columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_number("seed", self.seed)
        if isinstance(self.oracle, Mapping) and not isinstance(self.oracle.get("name"), str):
            object.__setattr__(self, "oracle", PerOutput(self.oracle))
        for name, value in (("max_seeds", self.max_seeds), ("batch_size", self.batch_size)):
            check_number(name, 1 if value is None else value, least=1)
        if self.coverage_goal is not None and not 0 < self.coverage_goal <= 1:
            raise InputError(
                f"The coverage goal must be a fraction above 0 and at most 1, such as 0.9, not "
                f"{self.coverage_goal!r}."
            )
        if self.input_size is not None:
            object.__setattr__(self, "input_size", as_pair("input_size", self.input_size, 1))
        if self.resize is not None:
            Resizing(self.resize)
        for name in ("fixed", "ignore_columns", "keep_columns", "columns"):
            object.__setattr__(self, name, names_in(getattr(self, name)))
        if self.dataset:
            own = (
                "models",
                "seeds",
                "preprocess",
                "output",
                "layout",
                "input_size",
                "resize",
                "ignore_columns",
            )
            for name in (name for name in own if getattr(self, name)):
                given = "model files" if name == "models" else flag(name)
                raise InputError(f"--dataset brings its own models and seeds. Leave out {given}.")
        elif self.seeds is None or (isinstance(self.models, tuple) and not self.models):
            raise InputError(
                "Give model files and --seeds, or --dataset. See `deepxplore run --help`."
            )
        for name in () if self.dataset else ("data", "weights", "model_set"):
            if getattr(self, name):
                raise InputError(f"{flag(name)} goes with --dataset. Leave it out.")

    @property
    def reading(self) -> dict[str, Any]:
        """The arguments of `load_seeds`."""
        names = ("ignore_columns", "keep_columns", "columns", "input_size", "resize")
        label_column = self.labels if isinstance(self.labels, str) else None
        return {name: getattr(self, name) for name in names} | {"label_column": label_column}

    def check_comparable(self) -> None:
        if self.labels is None or (not self.dataset and len(self.models) < 2):
            raise InputError(
                "--fail-on-regression needs --labels, and the old model followed by the new one."
            )

    def to_json(self) -> dict[str, Any] | None:
        """`Plan(**result)` is this plan again. None if it holds objects that are no data."""
        parts = {"method": METHODS, "constraint": CONSTRAINTS, "oracle": ORACLES}
        try:
            recorded = {name: _record(getattr(self, name), parts[name]) for name in parts}
            return {
                name: _plain(own) for name, own in vars(self).items() if name not in parts
            } | recorded
        except TypeError:
            return None


def _record(part: Any, registry: Registry) -> Any:
    if isinstance(part, str | Mapping | None):
        return part
    if is_custom(record := describe(part, registry), registry):
        raise TypeError
    return plain_data(record)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if not isinstance(value, Path | str | int | float | None):
        raise TypeError
    return str(value) if isinstance(value, Path) else value


def flag(name: str) -> str:
    """What a setting is called on the command line."""
    unusual = {
        "model_set": "--models",
        "position": "-sp (--position)",
        "rules": "--features",
        "scaled": "--raw",
        "size": "-occl_size (--size)",
        "target": "-t (--target)",
    }
    return unusual.get(name, "--" + name.replace("_", "-"))


@dataclass(frozen=True)
class Running:
    """What does not change the search, and so may differ on `resume`. `explore` describes it."""

    out: str | Path | None = None
    resume: bool = False
    report: bool = True
    progress: bool = False
    allow_code: bool = False
    origin: Mapping[str, Any] = field(default_factory=dict)
    time_limit: float | None = None
    hardware: Hardware = field(default_factory=Hardware)

    def __post_init__(self) -> None:
        if self.time_limit is not None:
            check_number("time_limit", self.time_limit, strict=True)

    @property
    def folder(self) -> Path | None:
        return None if self.out is None else Path(self.out)
