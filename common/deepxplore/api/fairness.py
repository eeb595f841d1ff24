"""`fairness`: does a model's decision depend on protected columns?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..constraints import Records
from ..core.text import names_in
from ..methods import Method
from ..questions.fairness import FairnessQuestion
from ..resolve.running import Running, request_of
from .run import Run
from .session import carry_out


@dataclass(frozen=True, repr=False)
class Fairness:
    """The result of `fairness`.

    Attributes:
        run: It holds the findings, each with its `twin_file`.
        seeds, discriminated: The real rows, and those whose decision depends on a protected column.
        found, distinct: The generated rows, and those that are no near copies of another.
        groups: For each protected value, its `column`, `value`, `rows` and `rate` of each decision.
        gaps: For each protected attribute, the two groups furthest apart, and their `proxies`.
    """

    run: Run

    @cached_property
    def _fields(self) -> dict[str, Any]:
        return self.run.question.to_dict(self.run)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"A Fairness has no attribute {name!r}")
        return self._fields[name]

    def __repr__(self) -> str:
        return (
            f"<Fairness: {self.discriminated:,} of {self.seeds:,} real rows, "
            f"{self.found:,} generated>"
        )

    def to_dict(self) -> dict[str, Any]:
        return dict(self._fields)

    def _repr_html_(self) -> str:
        return self.run._repr_html_()


def fairness(
    model: Any,
    seeds: Any,
    protected: str | Sequence[str],
    *,
    method: Method | str = "guided",
    follow: str | Sequence[str] = (),
    favourable: str | int | None = None,
    constraint: Records | None = None,
    labels: Any = None,
    output: Any = None,
    tolerance: float | Mapping[str, float] | None = None,
    fixed: str | Sequence[str] = (),
    ignore_columns: str | Sequence[str] = (),
    keep_columns: str | Sequence[str] = (),
    columns: str | Sequence[str] = (),
    header_rows: int | None = None,
    dates: str | None = None,
    max_seeds: int | None = None,
    shrink: bool | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    report: bool = True,
    progress: bool = False,
    allow_code: bool = False,
    time_limit: float | None = None,
    device: str = "auto",
) -> Fairness:
    """Compare the protected groups' rates, and count the rows that protected values decide.

    It also generates more such rows. `explore` describes most arguments.

    Args:
        protected: The columns that must not decide. The model need not take them.
        method: "guided", "symbolic" or "random", or settings such as `dx.Symbolic(samples=500)`.
        follow: Columns that change with the protected ones where the data demands it, as
            `relationship` does with `sex`.
        favourable: The class that people want, or "higher" or "lower" for a value.
        max_seeds: Generate from this many rows. The count is always of all of them.
    """
    arguments = dict(locals())
    wanted = None if favourable is None else str(favourable)
    question = FairnessQuestion(names_in(protected), names_in(follow), wanted)
    return Fairness(
        carry_out(request_of(arguments, models=[model]), question, Running.of(arguments))
    )
