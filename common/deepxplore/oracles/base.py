"""The interface of an oracle: whether models disagree, by how much, and which way to push.

Oracles read `scores` of shape [models, inputs, outputs]: logits for classifiers, values for
regressors.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ..core.arrays import Array, sigmoid, softmax
from .directions import Directions, up_the_margin

# Float32 sums differ by about this share between batch sizes and processors.
_RELATIVE_ERROR = 1e-5


def float_error(scores: Array) -> Array:
    return _RELATIVE_ERROR * np.abs(scores).max(axis=(0, 2))


class Oracle(ABC):
    """Subclass this and define `margin` to say what counts as a disagreement."""

    name: ClassVar[str] = "custom"
    link: ClassVar[str] = "identity"
    """What turns scores into the outputs of the paper's objective."""
    min_models: ClassVar[int] = 2
    needs_finite_scores: ClassVar[bool] = True
    decides_at_boundaries: ClassVar[bool] = False
    """Whether a disagreement begins where one model's answer flips, whatever the others give."""
    drawn_as: ClassVar[str | None] = None
    """How a report draws the answers on a picture, if it does: "arrows"."""

    @abstractmethod
    def margin(self, scores: Array) -> Array:
        """Per input: positive when the models disagree, and lower the further they are from it."""

    @property
    def safety(self) -> float:
        """The least margin of a finding, so that it holds on another batch size or processor."""
        return 1e-4

    def answers(self, scores: Array) -> Array:
        """Each model's answer: [models, inputs], or [models, inputs, outputs]."""
        return scores[..., 0] if scores.shape[-1] == 1 else scores

    def confidences(self, scores: Array) -> Array | None:
        return None

    def gap(self, scores: Array) -> Array:
        """Per input, the widest difference between two models on one output."""
        return np.ptp(self._linked(scores), axis=0).max(axis=-1)

    def near_tie(self, scores: Array) -> Array:
        """Disagreements that rounding alone could explain."""
        return np.zeros(scores.shape[1], bool)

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

    @staticmethod
    def answer_text(answer: Any, class_names: Sequence[str]) -> str:
        """One model's answer as people read it."""
        if isinstance(answer, list):
            shown = ", ".join(Oracle.answer_text(value, class_names) for value in answer[:4])
            return f"[{shown}{', …' if len(answer) > 4 else ''}]"
        if isinstance(answer, int) and answer < len(class_names):
            return str(class_names[answer])
        return f"{answer:.5g}" if isinstance(answer, float) else str(answer)

    def _linked(self, scores: Array) -> Array:
        links = {"softmax": softmax, "sigmoid": sigmoid}
        return links[self.link](scores) if self.link in links else scores

    def _apart(self, first: Array, second: Array) -> Array:
        return np.abs(first - second).sum(axis=-1)
