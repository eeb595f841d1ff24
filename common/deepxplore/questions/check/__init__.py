"""Is a converted copy sound, and if not, where is it broken?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import numpy as np

from ...core.errors import InputError
from ...core.shapes import image_shape
from ...judging.batch import Outcome
from ...methods.stress import Stress
from ...models.base import Model
from ...models.loading import Loaded
from ...readers.seeds import Seeds
from ...report.answer import Answer
from ...runs.run import Run
from ...spaces import Space
from ...spec import Request, Setup
from ..base import Question, Search
from .cost import USUAL_AGREEMENT
from .evidence import effort_for, judge
from .record import CheckRecord, read_check, write_check
from .words import check_answer


@dataclass(frozen=True)
class CheckQuestion(Question):
    """`max_seeds` are compared at first, and more if those cannot tell what rounding costs."""

    min_agreement: float | None = None
    max_seeds: int | None = None
    name = "check"
    compares_copies = needs_outcomes = True
    needs_changes = False
    space_kind: ClassVar[str | None] = None
    """A subclass that sets this takes over for such seeds."""

    @property
    def least_agreement(self) -> float:
        return USUAL_AGREEMENT if self.min_agreement is None else self.min_agreement

    def with_defaults(self, request: Request) -> Request:
        if self.min_agreement is not None and not 0 <= self.min_agreement <= 1:
            raise InputError(
                f"The least agreement must be a fraction, such as 0.99, not {self.min_agreement!r}."
            )
        if len(request.models) != 2:
            raise InputError(
                f"A check takes a source and its copy, not {len(request.models)} models."
            )
        return replace(request, method=Stress.name, criterion=None)

    def adjust_models(self, models: list[Loaded], request: Request) -> list[Loaded]:
        """A copy with no preprocessing of its own gets exactly the source's inputs."""
        source, copy = models
        if copy.preprocess_name or copy.adapter.rescales or source.adapter.space_kind:
            return models
        if source.preprocess is None and (published := source.preprocessing):
            height, width, _ = image_shape(copy.input_shape)
            size = (height, width) if height and width else request.input_size or published.size
            steps = replace(published, size=size, resize=None, fit="stretch")
            pads = np.less(published.resize or size or 0, size or 0).any()
            steps = published if size == published.size and not pads else steps
            source = replace(source, preprocess=replace(steps, exact=None))
        shared = source.preprocess or ("none" if source.adapter.rescales else None)
        return [source, replace(copy, preprocess=shared)]

    def suited(self, space: Space) -> Question:
        forms = {kind.space_kind: kind for kind in CheckQuestion.__subclasses__()}
        return forms[space.kind](**vars(self)) if space.kind in forms else self

    def record(self, folder: Path) -> CheckRecord | None:
        return read_check(folder)

    def fit(self, request: Request, models: Sequence[Model], seeds: Seeds) -> Request:
        effort = effort_for(models[0], seeds.space)
        settings = {"iterations": effort.steps, **request.settings}
        return replace(request, max_seeds=effort.probes, settings=settings, revisit=True)

    def pursue(self, setup: Setup, folder: Path, search: Search) -> dict[str, Any]:
        write_check(folder, judge(setup, folder, search, self.least_agreement, self.max_seeds))
        return {}

    def answer(self, run: Run) -> Answer:
        record, search = read_check(run.folder), super().answer(run)
        return check_answer(run, record, search) if record else search

    def to_dict(self, run: Run) -> dict[str, Any]:
        if record := self.record(run.folder):
            return {**msgspec.to_builtins(record), "run": str(run.folder)}
        return super().to_dict(run)

    def passed(self, run: Run) -> bool:
        return bool((record := read_check(run.folder)) and record.passed)
