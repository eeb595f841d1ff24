"""What a user comes to learn. Each question has its defaults, evidence, verdict and words."""

from typing import Any

from ..core.errors import reading
from ..core.parts import rebuild
from ..runs import layout
from ..runs.run import Run
from .base import Question
from .check import CheckQuestion
from .check.boxes import BoxCheck
from .check.text import TextCheck
from .differ import Differ
from .fairness import FairnessQuestion
from .robustness import RobustnessQuestion

QUESTIONS: dict[str, Any] = {
    "differ": Differ,
    "robustness": RobustnessQuestion,
    "check": CheckQuestion,
    "check-text": TextCheck,
    "check-boxes": BoxCheck,
    "fairness": FairnessQuestion,
}


def question_of(run: Run) -> Question:
    with reading(run.folder / layout.INFO, "a run's description", layout.DAMAGED):
        return rebuild(run.record.question, QUESTIONS, Question())
