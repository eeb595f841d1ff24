"""`check`: is a converted model sound, and if not, where is it broken?"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ..constraints import Constraint
from ..questions.check import CheckQuestion
from ..questions.check.record import CheckRecord
from ..questions.check.verdict import BROKEN
from ..questions.check.words import check_lines
from ..readers.texts import BUILT_IN
from ..resolve.examination import UnrepeatableError
from ..resolve.running import Running, request_of
from ..spec import Request
from .run import Run
from .session import carry_out


@dataclass(frozen=True, repr=False)
class Check:
    """The result of `check`. It is true if the copy passed, so a test can assert it.

    Attributes:
        verdict: "same", "rounding", "lossy", "broken" or "unproven".
        layer, cause: The source's layer at which the copy departs, and a sentence; or None.
        stage, example: For text, the stage that departs and the smallest input that shows it.
        agreement: The share of the seeds with equal answers.
        run: The run folder, unless the copy was too unsteady to search.
        record: These and the other fields of check.json.
    """

    run: Run | None
    record: CheckRecord

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("record", CheckRecord).__struct_fields__:
            raise AttributeError(f"A Check has no attribute {name!r}")
        return getattr(self.record, name)

    def __bool__(self) -> bool:
        return self.record.passed

    def __str__(self) -> str:
        return "\n".join(self.run.answer.text if self.run else check_lines(self.record))

    def __repr__(self) -> str:
        return f"<{' '.join(str(self).splitlines()[:2])}>"

    def to_dict(self) -> dict[str, Any]:
        return {**msgspec.to_builtins(self.record), "run": self.run and str(self.run.folder)}

    def _repr_html_(self) -> str | None:
        return self.run._repr_html_() if self.run else None


def check(
    source: Any,
    copy: Any,
    seeds: Any = None,
    *,
    min_agreement: float | None = None,
    labels: Any = None,
    preprocess: Any = None,
    output: Any = None,
    constraint: Constraint | str | None = None,
    tolerance: Any = None,
    max_seeds: int | None = None,
    input_size: int | Sequence[int] | None = None,
    resize: str | None = None,
    layout: str | Sequence[str] | None = None,
    boxes: str | Sequence[str] | None = None,
    min_score: float | None = None,
    class_names: str | Path | Sequence[str] | None = None,
    pictures: bool | None = None,
    header_rows: int | None = None,
    dates: str | None = None,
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
        seeds: Models that take text have some built in.
        min_agreement: The copy is lossy if it keeps a smaller share of the answers, or of the
            signal of values and embeddings. The default is 0.95.
        labels: The true answers, to say how much accuracy the copy loses.
        max_seeds: Compare this many, and more only if they cannot tell what rounding costs.
        preprocess: One for both models, or one each. A copy without one gets its source's.
        constraint: How far the search may go. By default each pixel may change by 32 levels.
    """
    arguments = dict(locals())
    request = request_of(
        arguments, models=[source, copy], seeds=BUILT_IN if seeds is None else seeds
    )
    return carry_out_check(request, CheckQuestion(min_agreement, max_seeds), Running.of(arguments))


def carry_out_check(request: Request, question: CheckQuestion, running: Running) -> Check:
    try:
        run = carry_out(request, question, running)
    except UnrepeatableError as error:
        if error.position == 0:
            raise
        return Check(None, CheckRecord(verdict=BROKEN, passed=False, cause=str(error)))
    assert run.check
    return Check(run, run.check)
