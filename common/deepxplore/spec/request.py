"""What a user asks for, by flags or by arguments. Whatever it leaves open is resolved later."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from ..constraints import CONSTRAINTS
from ..constraints.windows import as_pair
from ..core.errors import InputError, check_number
from ..core.parts import Registry, describe, is_custom
from ..core.text import names_in
from ..methods import METHODS
from ..oracles import ORACLES, PerOutput

_OF_A_DATASET = ("data", "weights", "model_set")
_ON_FILES = ("pictures", "header_rows", "dates")
_ON_COLUMNS = ("ignore_columns", "keep_columns", "columns")
_ON_MODELS = ("models", "seeds", "preprocess", "output", "layout", "boxes", "input_size", "resize")


@dataclass(frozen=True)
class Request:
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
    pictures: bool | None = None
    header_rows: int | None = None
    dates: str | None = None
    boxes: Any = None
    min_score: float | None = None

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
        for name in ("fixed", *_ON_COLUMNS):
            object.__setattr__(self, name, names_in(getattr(self, name)))
        if not self.dataset and (self.seeds is None or self.models == ()):
            raise InputError(
                "Give model files and --seeds, or --dataset. See `deepxplore run --help`."
            )
        for name in (*_ON_MODELS, *_ON_FILES, *_ON_COLUMNS) if self.dataset else ():
            if getattr(self, name) not in (None, (), []):
                given = "model files" if name == "models" else flag(name)
                raise InputError(f"--dataset brings its own models and seeds. Leave out {given}.")
        for name in () if self.dataset else _OF_A_DATASET:
            if getattr(self, name):
                raise InputError(f"{flag(name)} goes with --dataset. Leave it out.")

    @property
    def overrides(self) -> dict[str, Any]:
        """What it says that would otherwise be guessed about the models and the seeds."""
        names = ("output", "layout", "boxes", "input_size", "resize", *_ON_FILES, *_ON_COLUMNS)
        said = {name: getattr(self, name) for name in names}
        return plain_data({name: value for name, value in said.items() if value not in (None, [])})

    def check_comparable(self) -> None:
        if self.labels is None or (not self.dataset and len(self.models) < 2):
            raise InputError(
                "--fail-on-regression needs --labels, and the old model followed by the new one."
            )

    def to_json(self) -> dict[str, Any] | None:
        """`Request(**result)` is this request again. None if it holds objects that are no data."""
        parts = {"method": METHODS, "constraint": CONSTRAINTS, "oracle": ORACLES}
        try:
            recorded = {name: _record(getattr(self, name), parts[name]) for name in parts}
            return _plain({**vars(self), **recorded})
        except TypeError:
            return None


def plain_data(value: Any) -> Any:
    """As it would come back from a JSON file. NumPy's numbers become Python's."""
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=lambda number: number.item()))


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
