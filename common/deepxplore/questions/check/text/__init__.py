"""`check` for models that take text: the whole way from text to answer, stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ....core.errors import InputError
from ....models.adapters.text.base import TextModel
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
from .record import TextRecord
from .words import text_answer


@dataclass(frozen=True)
class TextCheck(CheckQuestion):
    """Each stage has probes of its own, so the search is not run."""

    name = "check-text"
    space_kind, searches = "text", False

    def fit(self, request: Request, models: Sequence[Model], seeds: Seeds) -> Request:
        tasks = [getattr(model.loaded.adapter, "task", None) for model in models]
        if not all(isinstance(m.loaded.adapter, TextModel) for m in models) or len({*tasks}) > 1:
            raise InputError(
                f"{models[0].name} and {models[1].name} must be one kind of model: hf:NAME, "
                "a folder, a .gguf or an .onnx file. To compare functions, use `deepxplore run`."
            )
        if request.constraint or request.settings:
            raise InputError("A check of text has its own probes. Leave out the search's options.")
        return replace(request, method="guided", max_seeds=2)

    def pursue(self, setup: Setup, folder: Path, search: Search) -> dict[str, Any]:
        write_check(folder, judge(setup, folder, self.least_agreement, self.max_seeds))
        return {}

    def record(self, folder: Path) -> TextRecord | None:
        return read_check(folder, TextRecord)

    def answer(self, run: Run) -> Answer:
        record, search = self.record(run.folder), search_answer(run, self.summary(run))
        return text_answer(record, search) if record else search
