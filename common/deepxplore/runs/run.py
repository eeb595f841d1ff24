"""A run folder, opened for reading."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import msgspec
import numpy as np

from ..constraints import CONSTRAINTS, Constraint
from ..core import reasons
from ..core.arrays import Array
from ..core.errors import InputError, reading
from ..core.parts import rebuild
from ..judging.batch import ALREADY_DISAGREED, CLAIMED, FOUND, NOT_FOUND
from ..judging.gate import ANSWER_FIELDS, plain
from ..methods import METHODS, Method
from ..oracles import ORACLES, Oracle
from ..oracles.base import Unknown
from ..spaces import Space
from . import layout
from .answers import StoredAnswers
from .migration import migrate_domain, migrate_finding, migrate_info
from .records import Domain, RunRecord
from .writer import public_counts

if TYPE_CHECKING:
    import pandas

T = TypeVar("T")


@dataclass(frozen=True)
class Finding:
    """One line of findings.jsonl.

    Attributes:
        outputs: A label index or a value per model. Large ones are read on each use.
        dissenter: The index of the model that stands apart.
        distance: The change from the seed: `l0`, `l1`, `l2` and `linf`.
        gap: The widest difference between two models' probabilities or values.
        extra: The line's other fields.
    """

    id: int
    seed: int | str
    file: str
    seed_file: str
    outputs: list[Any]
    dissenter: int | None
    iterations: int
    distance: dict[str, float]
    seed_outputs: list[Any]
    gap: float = 0.0
    near_tie: bool = False
    confidences: list[float] | None = None
    kind: str = "disagreement"
    extra: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def transform(self) -> dict[str, float] | None:
        """Under a transform, its parameters' values."""
        return self.extra.get("transform")

    @property
    def outcome(self) -> str | None:
        """With labels: "regression", "fix" or "both_wrong"."""
        return self.extra.get("outcome")

    @property
    def twin_file(self) -> str | None:
        """For fairness: the same row with other protected values."""
        return self.extra.get("twin_file")

    @property
    def outside_data(self) -> bool:
        """Whether its picture is much fainter, grainier, brighter or darker than its seed."""
        return bool(self.extra.get("outside_data"))

    if not TYPE_CHECKING:  # Else any misspelt attribute would pass.

        def __getattribute__(self, name: str) -> Any:
            value = object.__getattribute__(self, name)
            return plain(value.load()) if type(value) is StoredAnswers else value

    def answers(self, name: str = "outputs") -> list[Any]:
        """`outputs` or `seed_outputs`, with large ones as arrays, which is quicker than lists."""
        return list(vars(self)[name])

    @property
    def majority(self) -> Any:
        """The answer of more than half of the models, or None."""
        outputs = self.outputs
        return next(
            (answer for answer in outputs if outputs.count(answer) > len(outputs) / 2), None
        )


_FIELDS = {item.name for item in fields(Finding)} - {"extra"}


class Run:
    """`info` is run.json, in today's format, and `record` its typed form."""

    _record_type: ClassVar[type[RunRecord]] = RunRecord

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        path = self.folder / layout.INFO
        if not path.is_file():
            raise InputError(
                f"{self.folder} is not a run folder: it has no {layout.INFO}. Give the folder "
                "that a run printed, such as generated_inputs/<date>."
            )
        self.info: dict[str, Any] = layout.read_json(path)
        with reading(path, "a run's description", layout.DAMAGED):
            self.info = migrate_info(self.info, path)
            self.record = msgspec.convert(self.info, self._record_type)
        self.complete: bool = self.record.complete
        self.model_names: list[str] = [str(model.name) for model in self.record.models]

    def __repr__(self) -> str:
        state = "" if self.complete else ", incomplete"
        found, seeds = self.counts[FOUND], self.counts["seeds"]
        return f"<Run {self.folder}: {found} findings from {seeds} seeds{state}>"

    def __iter__(self) -> Iterator[Finding]:
        """The findings, read one at a time."""
        with reading(self.folder / layout.JOURNALS[FOUND], "findings", layout.DAMAGED):
            for row in self.rows(FOUND):
                answers = {len(row[key]) for key in ANSWER_FIELDS}
                if answers != {len(self.model_names)} or (row["dissenter"] or 0) >= min(answers):
                    raise ValueError(f"finding {row['id']} does not match the run's models")
                row = migrate_finding(row, self)
                known = {name: row.pop(name) for name in _FIELDS & row.keys()}
                yield Finding(**known, extra=row)

    @cached_property
    def findings(self) -> list[Finding]:
        return list(self)

    @cached_property
    def counts(self) -> dict[str, int]:
        """`seeds`, which is the sum of `already_disagreed`, `found` and `not_found`; and `claimed`
        for a method that counts what it claims.
        """
        counts = Counter({status: sum(1 for _ in self.rows(status)) for status in layout.JOURNALS})
        if not METHODS.get(self.record.settings.method["name"], Method).counts_claims:
            return public_counts(counts)
        claims = sum(
            "claimed_file" in row for status in (FOUND, NOT_FOUND) for row in self.rows(status)
        )
        return public_counts(counts) | {CLAIMED: counts[ALREADY_DISAGREED] + claims}

    @cached_property
    def unjudged(self) -> int:
        """How many of the seeds without a finding ended because the models failed."""
        return sum(row["reason"] == reasons.MODEL_FAILED for row in self.rows(NOT_FOUND))

    def check_resumable(self) -> None:
        if why := self.record.cannot_resume:
            again = f": {self.record.command}" if self.record.command else "."
            raise InputError(
                f"{self.folder} cannot be resumed, since {why}. Its findings still report and "
                f"replay. Start the run again, with a new --out{again}"
            )

    def evidence(self, name: str, kind: type[T]) -> T | None:
        """A field that a question put into run.json."""
        with reading(self.folder / layout.INFO, "a run's description", layout.DAMAGED):
            return msgspec.convert(self.info[name], kind) if self.info.get(name) else None

    @property
    def coverage(self) -> dict[str, Any]:
        return self.info["coverage"]

    @cached_property
    def oracle(self) -> Oracle:
        """Its oracle, to read answers with. A user's own class has a stand-in."""
        with reading(self.folder / layout.INFO, "a run's description", layout.DAMAGED):
            return rebuild(self.record.settings.oracle, ORACLES, Unknown())

    @property
    def constraint_kind(self) -> type[Constraint]:
        return CONSTRAINTS.get(self.record.settings.constraint["name"], Constraint)

    @cached_property
    def domain(self) -> dict[str, Any]:
        with reading(self.folder / layout.DOMAIN, "a description of inputs", layout.DAMAGED):
            domain = migrate_domain(layout.read_json(self.folder / layout.DOMAIN), self)
            msgspec.convert(domain, Domain)
            return domain

    @cached_property
    def space(self) -> Space:
        with reading(self.folder / layout.DOMAIN, "a description of inputs", layout.DAMAGED):
            return Space.from_config(self.domain["space"])

    def rows(self, status: str) -> Iterator[dict[str, Any]]:
        """The lines of one journal: "found", "already_disagreed", "not_found" or "unreadable"."""
        if not self.complete and not layout.has_begun(self.folder):
            return
        count = 0
        for row in layout.read_journal(self.folder, status, complete=self.complete):
            for name in (name for name in ANSWER_FIELDS if isinstance(row.get(name), str)):
                row[name] = StoredAnswers(self._inside(row[name]), name, len(self.model_names))
            count += 1
            yield row
        if self.complete and count != (written := self.record.counts.get(status, 0)):
            raise InputError(
                f"{self.folder / layout.JOURNALS[status]} has {count:,} of the {written:,} lines "
                f"that the run wrote. {layout.DAMAGED}"
            )

    @cached_property
    def seed_hashes(self) -> dict[str, str]:
        with reading(self.folder / layout.SEED_HASHES, "hashes", layout.DAMAGED):
            return dict(layout.read_json(self.folder / layout.SEED_HASHES))

    def load(self, file: str) -> Array:
        """A saved input, given a finding's `file` or `seed_file`."""
        return self.space.decode(self._inside(file))

    def _inside(self, file: str) -> Path:
        if Path(file).is_absolute() or ".." in Path(file).parts:
            raise InputError(f"{self.folder} lists {file}, which lies outside it. {layout.DAMAGED}")
        return self.folder / file

    def inputs(self, findings: Sequence[Finding] | None = None) -> Array:
        """The findings' saved inputs as one array."""
        return self._stack([f.file for f in (self if findings is None else findings)])

    def seeds(self, findings: Sequence[Finding] | None = None) -> Array:
        """The findings' seeds as one array."""
        return self._stack([f.seed_file for f in (self if findings is None else findings)])

    def _stack(self, files: Sequence[str]) -> Array:
        batch = np.empty((len(files), *self.space.shape), self.space.dtype)
        for row, file in enumerate(files):
            batch[row] = self.load(file)
        return self.space.as_given(batch)

    def to_dataframe(self) -> "pandas.DataFrame":
        """A row per finding, with a column `output:<name>` for each model."""
        import pandas

        simple = ["id", "seed", "file", "seed_file", "iterations", "gap", "near_tie"]
        norms = ["l0", "l1", "l2", "linf"]
        rows = [
            [
                *(getattr(finding, name) for name in simple),
                None if finding.dissenter is None else self.model_names[finding.dissenter],
                *(finding.distance[norm] for norm in norms),
                *finding.answers(),
            ]
            for finding in self
        ]
        outputs = [f"output:{name}" for name in self.model_names]
        frame = pandas.DataFrame(rows, columns=[*simple, "dissenter", *norms, *outputs])
        for name in ("transform", "label", "outcome", "outside_data"):
            if any(name in finding.extra for finding in self.findings):
                frame[name] = [finding.extra.get(name) for finding in self.findings]
        return frame
