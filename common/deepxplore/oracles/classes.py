"""Oracles for classifiers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array, sigmoid, softmax
from ..core.errors import InputError
from .base import Oracle, float_error, plain_text
from .directions import Directions, over_boundaries

_NEAREST = 3


class _Classifier(Oracle):
    decides_at_boundaries = True
    safety = 1e-3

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
    task = "classes"
    link = "softmax"
    takes_labels = True

    def margin(self, scores: Array) -> Array:
        if scores.shape[-1] < 2:
            raise InputError("Labels need two classes. For one logit, pass --output logits.")
        if scores.shape[-1] == 2:  # NumPy is slow to sort a short axis.
            top, labels = scores, scores[..., 1] > scores[..., 0]
        else:
            top, labels = np.partition(scores, -2, axis=-1), self.answers(scores)
        lead = np.abs(top[..., -1] - top[..., -2]).min(axis=0)
        return np.where((labels != labels[0]).any(axis=0), lead, -lead) - float_error(scores)

    def ties(self, scores: Array) -> Array:
        return (scores == scores.max(axis=-1, keepdims=True)).sum(axis=-1) > 1

    def differs_by_a_tie(self, scores: Array) -> Array:
        """Also where a model ties all of many classes, or only classes that another rules out."""
        tops, ties = scores == scores.max(axis=-1, keepdims=True), self.ties(scores)
        blank = tops.all(axis=-1).any(axis=0) & ~ties.all(axis=0) & (scores.shape[-1] > 2)
        apart = ties.any(axis=0) & ~tops.all(axis=0).any(axis=-1)
        return super().differs_by_a_tie(scores) | blank | apart

    def answers(self, scores: Array) -> Array:
        return scores.argmax(axis=-1)

    def confidences(self, scores: Array) -> Array:
        return softmax(scores).max(axis=-1)

    def top(self, scores: Array) -> Array | None:
        if scores.shape[-1] < 3:  # Of two classes, the answer and its confidence tell all.
            return None
        classes = np.argsort(-scores, axis=-1, kind="stable")[..., :3]
        shares = np.take_along_axis(softmax(scores), classes, axis=-1)
        return np.stack([classes, shares.astype(np.float64).round(3)], axis=-1)

    def support(self, seed_scores: Array) -> Array:
        # Minus the other classes' probabilities has the same gradient as the top class's
        # probability, but does not vanish in float32 when that probability rounds to 1.
        classes = np.arange(seed_scores.shape[-1])
        return -(classes != self.answers(seed_scores)[0][:, None]).astype(np.float32)

    def score_support(self, seed_scores: Array) -> Array:
        return self.support(seed_scores) + 1  # The top class's logit.

    def directions(self, scores: Array) -> Directions:
        """For each model, raise one of the nearest rival classes above its top class."""
        order = np.argsort(-scores, axis=2)
        top, rivals = order[..., :1], order[..., 1 : 1 + _NEAREST]
        lead = np.take_along_axis(scores, top, 2) - np.take_along_axis(scores, rivals, 2)
        return over_boundaries(scores, lead, [(rivals, 1), (top, -1)])


@dataclass(frozen=True)
class MultiLabel(_Classifier):
    """Models with independent sigmoids disagree when some label is on in one and off in another."""

    name = "multilabel"
    task = "multilabel"
    link = "sigmoid"

    def margin(self, scores: Array) -> Array:
        lead = np.abs(scores).min(axis=0)
        split = (scores.max(axis=0) > 0) & (scores.min(axis=0) < 0)
        return np.where(split, lead, -lead).max(axis=-1) - float_error(scores)

    def ties(self, scores: Array) -> Array:
        return np.asarray((scores == 0).all(axis=-1))

    def answers(self, scores: Array) -> Array:
        return (scores > 0).astype(int)

    def confidences(self, scores: Array) -> Array:
        return sigmoid(np.abs(scores)).min(axis=-1)

    def support(self, seed_scores: Array) -> Array:
        first = seed_scores[0]
        weakest = np.arange(first.shape[1]) == np.abs(first).argmin(axis=1)[:, None]
        return (weakest * np.where(first > 0, 1, -1)).astype(np.float32)

    def directions(self, scores: Array) -> Directions:
        """For each model, switch one of the labels that are nearest to switching."""
        labels = np.argsort(np.abs(scores), axis=2)[..., :_NEAREST]
        logits = np.take_along_axis(scores, labels, 2)
        return over_boundaries(scores, np.abs(logits), [(labels, np.where(logits > 0, -1, 1))])

    def answer_text(self, answer: Any, class_names: Sequence[str]) -> str:
        labels = np.flatnonzero(answer).tolist()
        return "{" + ", ".join(plain_text(label, class_names) for label in labels) + "}"
