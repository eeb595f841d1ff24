"""`fairness`: does a model's decision depend on protected columns?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..cluster.hardware import Hardware
from ..constraints import Records
from ..constraints.records.relations import Relations
from ..core.errors import InputError
from ..core.text import names_in
from ..judging.tables.census import RealRows
from ..methods import Method
from .plan import Plan, Running
from .run import Run
from .session import carry_out

FAIRNESS_METHODS = ("guided", "symbolic", "random")


@dataclass(frozen=True, repr=False)
class Fairness:
    """The result of `fairness`. `run` holds the findings, each with its `twin_file`."""

    run: Run

    @property
    def _real(self) -> RealRows:
        assert self.run.record.real_rows
        return self.run.record.real_rows

    @property
    def seeds(self) -> int:
        """The real rows that were read."""
        return self._real.rows

    @property
    def discriminated(self) -> int:
        """Those whose decision depends on the protected columns."""
        return self._real.differing

    @property
    def found(self) -> int:
        """The rows that were generated. Each comes from a seed of its own."""
        return self.run.counts["found"]

    @cached_property
    def distinct(self) -> int:
        """Those, less near copies: rows whose unprotected columns all fall into the same bins."""
        learnt = self.run.domain["constraint"]["learnt"]
        bins = Relations.from_config(learnt).bins(self.run.inputs())
        return len(np.unique(np.delete(bins, learnt["twins"]["columns"], axis=1), axis=0))

    def __repr__(self) -> str:
        return (
            f"<Fairness: {self.discriminated:,} of {self.seeds:,} real rows, "
            f"{self.found:,} generated>"
        )

    def to_dict(self) -> dict[str, Any]:
        names = ("seeds", "discriminated", "found", "distinct")
        recorded = {"real_rows": self._real, "segments": self.run.record.segments}
        return {name: getattr(self, name) for name in names} | {
            **msgspec.to_builtins(recorded),
            "complete": self.run.complete,
            "run": str(self.run.folder),
        }

    def _repr_html_(self) -> str:
        return self.run._repr_html_()


def fairness(
    model: Any,
    seeds: Any,
    protected: str | Sequence[str],
    *,
    method: Method | str = "guided",
    follow: str | Sequence[str] = (),
    constraint: Records | None = None,
    labels: Any = None,
    output: Any = None,
    tolerance: float | Mapping[str, float] | None = None,
    fixed: str | Sequence[str] = (),
    ignore_columns: str | Sequence[str] = (),
    keep_columns: str | Sequence[str] = (),
    columns: str | Sequence[str] = (),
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
    """Count the real rows whose decision changes with their protected values, and generate more.

    This is one narrow notion of fairness, which misses proxies. `explore` describes most arguments.

    Args:
        protected: The columns that must not decide.
        method: "guided", "symbolic" or "random", or settings such as `dx.Symbolic(samples=500)`.
        follow: Columns that change with the protected ones where the data demands it, as
            `relationship` does with `sex`.
        max_seeds: Generate from this many rows. The count is always of all of them.
    """
    plan = Plan(
        models=[model],
        seeds=seeds,
        method=method,
        constraint=constraint,
        labels=labels,
        output=output,
        tolerance=tolerance,
        fixed=fixed,
        ignore_columns=ignore_columns,
        keep_columns=keep_columns,
        columns=columns,
        max_seeds=max_seeds,
        shrink=shrink,
        seed=seed,
        settings={"protected": names_in(protected), "follow": names_in(follow)},
    )
    running = Running(out, False, report, progress, allow_code, {}, time_limit, Hardware(device))
    return carry_out_fairness(plan, running)


def carry_out_fairness(plan: Plan, running: Running) -> Fairness:
    if not any(plan.settings["protected"]):
        raise InputError("Name at least one protected column.")
    if getattr(plan.method, "name", plan.method) not in FAIRNESS_METHODS:
        raise InputError(f"For fairness, choose a method from {', '.join(FAIRNESS_METHODS)}.")
    return Fairness(carry_out(replace(plan, criterion=None), running))
