"""Oracles say whether models disagree, by what margin, and who dissents.

They read `scores` of shape [models, inputs, outputs]: logits for classifiers, values for
regressors.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..core.arrays import Array, sigmoid, softmax
from ..core.errors import InputError, check_number

# Float32 sums differ by about this share between batch sizes and processors.
_RELATIVE_ERROR = 1e-5


def _noise(scores: Array) -> Array:
    return _RELATIVE_ERROR * np.abs(scores).max(axis=(0, 2))


class Oracle(ABC):
    """Subclass this and define `margin` to say what counts as a disagreement."""

    name: ClassVar[str] = "custom"
    link: ClassVar[str] = "identity"
    """What turns scores into the outputs of the paper's objective."""
    min_models: ClassVar[int] = 2
    needs_finite_scores: ClassVar[bool] = True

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

    def _linked(self, scores: Array) -> Array:
        links = {"softmax": softmax, "sigmoid": sigmoid}
        return links[self.link](scores) if self.link in links else scores

    def _apart(self, first: Array, second: Array) -> Array:
        return np.abs(first - second).sum(axis=-1)


class _Classifier(Oracle):
    @property
    def safety(self) -> float:
        return 1e-3

    def near_tie(self, scores: Array) -> Array:
        # 8-bit rounding moves a probability by several hundredths at a boundary.
        return self.gap(scores) < 0.2

    def _apart(self, first: Array, second: Array) -> Array:
        differ = self.answers(first) != self.answers(second)
        return differ.reshape(*differ.shape[:2], -1).sum(axis=-1)


@dataclass(frozen=True)
class Labels(_Classifier):
    """Classifiers disagree when their top classes differ. A tie is no answer."""

    name = "labels"
    link = "softmax"

    def margin(self, scores: Array) -> Array:
        if scores.shape[-1] < 2:
            raise InputError("Labels need two classes. For one logit, pass --output logits.")
        top = np.partition(scores, -2, axis=-1)
        lead = (top[..., -1] - top[..., -2]).min(axis=0)
        labels = self.answers(scores)
        return np.where((labels != labels[0]).any(axis=0), lead, -lead) - _noise(scores)

    def answers(self, scores: Array) -> Array:
        return scores.argmax(axis=-1)

    def confidences(self, scores: Array) -> Array:
        return softmax(scores).max(axis=-1)

    def support(self, seed_scores: Array) -> Array:
        # Minus the other classes: the same function as the class's own probability less one,
        # but its gradient survives float32 when that probability rounds to 1.
        classes = np.arange(seed_scores.shape[-1])
        return -(classes != self.answers(seed_scores)[0][:, None]).astype(np.float32)


@dataclass(frozen=True)
class MultiLabel(_Classifier):
    """Models with independent sigmoids disagree when some label is on in one and off in another."""

    name = "multilabel"
    link = "sigmoid"

    def margin(self, scores: Array) -> Array:
        lead = np.abs(scores).min(axis=0)
        split = (scores.max(axis=0) > 0) & (scores.min(axis=0) < 0)
        return np.where(split, lead, -lead).max(axis=-1) - _noise(scores)

    def answers(self, scores: Array) -> Array:
        return (scores > 0).astype(int)

    def confidences(self, scores: Array) -> Array:
        return sigmoid(np.abs(scores)).min(axis=-1)

    def support(self, seed_scores: Array) -> Array:
        first = seed_scores[0]
        weakest = np.arange(first.shape[1]) == np.abs(first).argmin(axis=1)[:, None]
        return (weakest * np.where(first > 0, 1, -1)).astype(np.float32)


@dataclass(frozen=True)
class Tolerance(Oracle):
    """Regressors disagree when two of them are more than `tolerance` apart on some output."""

    tolerance: float
    name = "tolerance"

    def __post_init__(self) -> None:
        check_number("tolerance", self.tolerance, strict=True)

    @property
    def safety(self) -> float:
        return 1e-3 * self.tolerance

    def margin(self, scores: Array) -> Array:
        return self.gap(scores) - self.tolerance - _noise(scores)


@dataclass(frozen=True)
class Steering(Tolerance):
    """Angles disagree when two are over `tolerance` apart and not all steer the same way."""

    tolerance: float = 0.2
    name = "steering"

    def margin(self, scores: Array) -> Array:
        angles = scores[..., 0]
        opposed = np.minimum(angles.max(axis=0), -angles.min(axis=0))
        return np.minimum(super().margin(scores), opposed)

    def support(self, seed_scores: Array) -> Array:
        return np.where(seed_scores.mean(axis=0) < 0, -1, 1).astype(np.float32)

    def _apart(self, first: Array, second: Array) -> Array:
        return ((first > 0) != (second > 0)).sum(axis=-1)  # The dissenter steers the other way.


@dataclass(frozen=True)
class NonFinite(Oracle):
    """Fails when any model gives NaN or an infinite value. One model is enough."""

    name = "nonfinite"
    min_models = 1
    needs_finite_scores = False

    def margin(self, scores: Array) -> Array:
        return np.where(np.isfinite(scores).all(axis=(0, 2)), -1.0, 1.0)

    def gap(self, scores: Array) -> Array:
        return np.zeros(scores.shape[1])

    def dissenter(self, scores: Array, seed_scores: Array) -> Array:
        return np.isfinite(scores).all(axis=2).argmin(axis=0)


ORACLES: dict[str, Any] = {
    oracle.name: oracle for oracle in (Labels, MultiLabel, Tolerance, Steering, NonFinite)
}
