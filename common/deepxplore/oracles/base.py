"""The interface of an oracle: whether models disagree, by how much, and which way to push.

Oracles read `scores` of shape [models, inputs, outputs]: logits for classifiers, values for
regressors.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from ..core.arrays import Array, largest, linked
from ..core.tolerances import FLOAT_ERROR, close
from .directions import Directions, up_the_margin

# Float32 sums differ by about this share between batch sizes and processors.
_RELATIVE_ERROR = 1e-5


def float_error(scores: Array) -> Array:
    return _RELATIVE_ERROR * largest(np.abs(scores).max(axis=0))


class Head(Protocol):
    """What an oracle may know of one of the models' outputs."""

    @property
    def name(self) -> str: ...
    @property
    def task(self) -> str: ...
    @property
    def score_shape(self) -> tuple[int, ...]: ...


class Answers(NamedTuple):
    """Every model's answer on one output, with what it takes to read them."""

    oracle: "Oracle"
    answers: Sequence[Any]
    class_names: Sequence[str]

    @property
    def texts(self) -> list[str]:
        return [self.oracle.answer_text(answer, self.class_names) for answer in self.answers]


def plain_text(answer: Any, class_names: Sequence[str]) -> str:
    if isinstance(answer, np.ndarray):
        answer = answer[:5].tolist()
    if isinstance(answer, list):
        shown = ", ".join(plain_text(value, class_names) for value in answer[:4])
        return f"[{shown}{', …' if len(answer) > 4 else ''}]"
    if isinstance(answer, int) and answer < len(class_names):
        return str(class_names[answer])
    return f"{answer:.5g}" if isinstance(answer, float) else str(answer)


class Oracle(ABC):
    """Subclass this and define `margin` to say what counts as a disagreement."""

    name: ClassVar[str] = "custom"
    task: ClassVar[str | None] = None
    """The kind of output that it judges. The first such oracle in `ORACLES` is the default."""
    link: ClassVar[str] = "identity"
    """What turns scores into the outputs of the paper's objective."""
    min_models: ClassVar[int] = 2
    needs_finite_scores: ClassVar[bool] = True
    decides_at_boundaries: bool = False
    """Whether a disagreement begins where one model's answer flips, whatever the others give."""
    takes_labels: ClassVar[bool] = False
    drawn_as: ClassVar[str | None] = None
    """How a report draws the answers, if it does: "arrows", "masks" or "boxes"."""

    @abstractmethod
    def margin(self, scores: Array) -> Array:
        """Per input: positive when the models disagree, and lower the further they are from it."""

    @property
    def safety(self) -> float:
        """The least margin of a finding, so that it holds on another batch size or processor."""
        return FLOAT_ERROR

    def for_outputs(self, heads: Sequence[Head]) -> "Oracle":
        """This oracle, for scores that are these outputs side by side."""
        return self

    def by_output(self) -> Mapping[str, "Oracle"] | None:
        """The oracles that it holds by output name, or None if it judges all scores as one."""
        return None

    def answers(self, scores: Array) -> Array:
        """Each model's answer: [models, inputs], or [models, inputs, outputs]."""
        return scores[..., 0] if scores.shape[-1] == 1 else scores

    def is_right(self, answers: Array, labels: Array) -> Array:
        """If it `takes_labels`: whether answers that are single numbers match theirs."""
        return answers == labels

    def errors(self, answers: Array, labels: Array) -> Array:
        """To tell which of several answers is the better. Infinite for one that is just wrong."""
        return np.where(self.is_right(answers, labels), np.abs(answers - labels), np.inf)

    def as_answers(self, listed: Any) -> Array:
        """Single answers or labels, from a run's journals."""
        return np.array(listed, float)

    def confirms(self, scores: Array, listed: Sequence[Any]) -> bool:
        """For a replay: whether the scores of one input give the answers that a finding lists."""
        answers = self.answers(scores)[:, 0]
        try:
            numbers = np.array(listed, np.float64)
        except (TypeError, ValueError):
            return bool(answers.tolist() == listed)
        if numbers.shape != answers.shape or answers.dtype.kind != "f":
            return np.array_equal(answers, numbers)
        return close(answers, numbers)

    def facts(self, scores: Array) -> dict[str, Array]:
        """Extra fields to record with a disagreement, each with a row per input."""
        return {}

    def confidences(self, scores: Array) -> Array | None:
        return None

    def top(self, scores: Array) -> Array | None:
        """[models, inputs, places, 2]: the likeliest classes, each with its probability."""
        return None

    def gap(self, scores: Array) -> Array:
        """Per input, the widest difference between two models on one output."""
        return np.ptp(linked(scores, self.link), axis=0).max(axis=-1)

    def near_tie(self, scores: Array) -> Array:
        """Disagreements that rounding alone could explain."""
        return np.zeros(scores.shape[1], bool)

    def ties(self, scores: Array) -> Array:
        """[models, inputs]: where a model gives no one answer."""
        return np.zeros(scores.shape[:2], bool)

    def differs_by_a_tie(self, scores: Array) -> Array:
        """Where one model ties while another is far from it, as with a dead quantised copy.

        The margin leaves ties out, so that a search does not end on one. On a seed they count.
        """
        return self.ties(scores).any(axis=0) & ~self.near_tie(scores)

    def dissenter(self, scores: Array, seed_scores: Array) -> Array:
        """The model furthest from the others; of equals, the one that moved most from the seed."""
        apart = sum(self._apart(scores, other[None]) for other in scores)
        moved = self._apart(scores, seed_scores)
        furthest = np.isclose(apart, np.max(apart, axis=0), rtol=1e-6, atol=0)
        return np.where(furthest, moved, -1).argmax(axis=0)

    def support(self, seed_scores: Array) -> Array:
        """Weights [inputs, outputs] whose sum over linked scores backs the seed's answer."""
        return np.ones(seed_scores.shape[1:], np.float32)

    def score_support(self, seed_scores: Array) -> Array:
        """Like `support`, for a sum over the scores themselves."""
        return self.support(seed_scores)

    def directions(self, scores: Array) -> Directions:
        """The ways to a disagreement from these scores."""
        return up_the_margin(self.margin, scores)

    def split(self, answers: Sequence[Any], class_names: Sequence[str] = ()) -> dict[str, Answers]:
        """A finding's `outputs` by output name, which is "" if there is only one."""
        return {"": Answers(self, answers, class_names)}

    def answer_text(self, answer: Any, class_names: Sequence[str]) -> str:
        """One model's answer as people read it."""
        return plain_text(answer, class_names)

    def gap_text(self, gap: float) -> str:
        """In the unit of `answer_text`."""
        return f"{gap:.3g}"

    def difference_text(self, answers: Sequence[Any]) -> str:
        """How the models' answers differ, where reading them side by side does not show it."""
        return ""

    def _apart(self, first: Array, second: Array) -> Array:
        return np.abs(first - second).sum(axis=-1)


class Unknown(Oracle):
    """Stands in for a user's oracle, whose code a run folder lacks, to show its answers."""

    def margin(self, scores: Array) -> Array:
        raise TypeError("The stand-in for a user's oracle cannot judge.")
