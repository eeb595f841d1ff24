"""`check` for detectors: the whole way from the image file to the final boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ....core.errors import InputError
from ....models.base import Model
from ....readers.seeds import Seeds
from ....report.answer import Answer, search_answer
from ....runs.run import Run
from ....spec import Request, Setup
from ...base import Search
from .. import CheckQuestion
from ..cost import USUAL_AGREEMENT
from ..record import read_check, write_check
from .judging import judge
from .record import BoxRecord
from .words import box_answer


@dataclass(frozen=True)
class BoxCheck(CheckQuestion):
    """A detector's pass is costly and has no gradient, so a few probes stand in for the search."""

    name = "check-boxes"
    space_kind, searches = "photo", False

    def fit(self, request: Request, models: Sequence[Model], seeds: Seeds) -> Request:
        if request.constraint or request.settings:
            raise InputError("A check of detectors runs no search. Leave out its options.")
        return replace(request, method="guided", max_seeds=2)

    def pursue(self, setup: Setup, folder: Path, search: Search) -> dict[str, Any]:
        write_check(folder, judge(setup, folder, self.least_agreement, self.max_seeds))
        return {}

    def record(self, folder: Path) -> BoxRecord | None:
        return read_check(folder, BoxRecord)

    def answer(self, run: Run) -> Answer:
        record, search = self.record(run.folder), search_answer(run, self.summary(run))
        return box_answer(run, record, search) if record else search
