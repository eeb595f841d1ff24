"""`check`: is a converted model sound, and if not, where is it broken?"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ..cluster.hardware import Hardware
from ..constraints import Constraint
from ..core.errors import InputError
from ..judging.soundness.verdict import BROKEN
from ..models.examination import UnrepeatableError
from ..report import write_report
from ..report.check import check_lines
from ..runs import layout
from ..runs.check import CheckRecord, write_check
from .checking import judge, load_pair, search_for_differences
from .plan import Plan, Running
from .run import Run


@dataclass(frozen=True, repr=False)
class Check:
    """The result of `check`. It is true if the copy passed, so a test can assert it.

    Attributes:
        verdict: "same", "rounding", "broken" or "unproven".
        layer, cause: The source's layer at which the copy departs, and a sentence; or None.
        agreement: The share of the seeds with equal answers.
        run: The run folder, unless the copy was too unsteady to search.
    """

    verdict: str
    layer: str | None
    cause: str | None
    agreement: float | None
    passed: bool
    run: Run | None
    record: CheckRecord

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join(check_lines(self.record))

    def __repr__(self) -> str:
        return f"<{' '.join(check_lines(self.record)[:2])}>"

    def to_dict(self) -> dict[str, Any]:
        return {**msgspec.to_builtins(self.record), "run": self.run and str(self.run.folder)}

    def _repr_html_(self) -> str | None:
        return self.run._repr_html_() if self.run else None


def check(
    source: Any,
    copy: Any,
    seeds: Any,
    *,
    min_agreement: float | None = None,
    preprocess: Any = None,
    output: Any = None,
    constraint: Constraint | str | None = None,
    tolerance: Any = None,
    max_seeds: int | None = None,
    input_size: int | Sequence[int] | None = None,
    resize: str | None = None,
    layout: str | Sequence[str] | None = None,
    class_names: str | Path | Sequence[str] | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    report: bool = True,
    progress: bool = False,
    allow_code: bool = False,
    time_limit: float | None = None,
    device: str = "auto",
) -> Check:
    """Compare a converted copy with its source, on the seeds, near them, and layer by layer.

    In a test, write `assert dx.check(source, copy, seeds)`. `explore` describes most arguments.

    Args:
        min_agreement: Also fail a sound copy that gives the source's answer on a smaller share of
            the seeds.
        preprocess: One for both models, or one each. A copy without one gets its source's.
        constraint: How far the search may go. By default each pixel may change by 32 levels.
    """
    plan = Plan(
        models=[source, copy],
        seeds=seeds,
        preprocess=preprocess,
        output=output,
        layout=layout,
        input_size=input_size,
        resize=resize,
        class_names=class_names,
        constraint=constraint,
        tolerance=tolerance,
        max_seeds=max_seeds,
        seed=seed,
    )
    running = Running(out, False, report, progress, allow_code, {}, time_limit, Hardware(device))
    return carry_out_check(plan, running, min_agreement)


def carry_out_check(plan: Plan, running: Running, min_agreement: float | None) -> Check:
    if min_agreement is not None and not 0 <= min_agreement <= 1:
        raise InputError(
            f"The least agreement must be a fraction, such as 0.99, not {min_agreement!r}."
        )
    layout.check_new_folder(running.folder)
    run = None
    try:
        pair = load_pair(plan, running)
    except UnrepeatableError as error:
        if not error.in_copy:
            raise
        record = CheckRecord(verdict=BROKEN, passed=False, cause=str(error))
    else:
        run, setup, probes = search_for_differences(pair, plan, running)
        record = judge(pair, setup, run, probes, min_agreement)
        write_check(run.folder, record)
        run = Run(run.folder)
        if running.report:
            write_report(run)
    return Check(
        record.verdict, record.layer, record.cause, record.agreement, record.passed, run, record
    )
