"""A model's decisions as numbers to average, and which of them people want."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError
from ...core.text import some_of
from ...models.base import Model
from ...oracles import Oracle
from .columns import ROWS_AT_ONCE
from .groups import MEAN, Errors

_WANTED = {"grant", "approve", "accept", "admit", "hire"}
_WANTED |= {"granted", "approved", "accepted", "admitted", "hired"}
_UNWANTED = ("refuse", "deny", "reject", "decline", "refused", "denied", "rejected", "declined")


@dataclass(frozen=True)
class Decisions:
    """`names` is empty if the model gives neither classes, labels nor a single value."""

    model: Model
    oracle: Oracle
    names: list[str]

    @classmethod
    def of(cls, model: Model, oracle: Oracle, class_names: Sequence[str]) -> "Decisions":
        head, *others = model.spec.heads
        if others or len(head.score_shape) > 1:
            return cls(model, oracle, [])
        if oracle.task in ("classes", "multilabel"):
            names = [str(name).strip() for name in class_names or range(head.width)]
            return cls(model, oracle, names)
        return cls(model, oracle, [MEAN] if head.width == 1 else [])

    @property
    def are_values(self) -> bool:
        return self.names == [MEAN]

    def __call__(self, rows: Array) -> Array:
        """[rows, decisions]: 0 or 1, or the value. NaN where the model fails."""
        starts = range(0, len(rows), ROWS_AT_ONCE)
        scores = np.concatenate([self.model.scores(rows[at : at + ROWS_AT_ONCE]) for at in starts])
        answers = self.oracle.answers(scores[None])[0].reshape(len(rows), -1)
        if self.oracle.task == "classes":
            answers = answers == np.arange(len(self.names))
        failed = ~np.isfinite(scores) if self.are_values else np.isnan(scores)
        return np.where(failed.any(axis=1, keepdims=True), np.nan, answers.astype(float))

    def errors(self, decided: Array, labels: Array) -> Errors | None:
        known = ~np.isnan(labels)
        decided, labels = decided[known], labels[known]
        if not len(labels):
            return None
        if self.are_values:
            error = float(np.abs(decided[:, 0] - labels).mean())
            return Errors(len(labels), mean_absolute_error=error)
        false_positives, false_negatives = {}, {}
        for at, name in enumerate(self.names):
            if (negative := labels != at).any():
                false_positives[name] = float(decided[negative, at].mean())
            if not negative.all():
                false_negatives[name] = float(1 - decided[~negative, at].mean())
        accuracy = float((decided.argmax(axis=1) == labels).mean())
        return Errors(len(labels), accuracy, false_positives, false_negatives)

    def favourable(self, given: str | None) -> str | None:
        """The one that is given, or else the one that the names plainly show."""
        choices = ["higher", "lower"] if self.are_values else self.names
        if given is None:
            wanted = [name for name in choices if name.lower() in _WANTED]
            if not wanted and len(choices) == 2:
                wanted = [name for name in choices if name.lower() not in _UNWANTED]
            return wanted[0] if len(wanted) == 1 else None
        if given.strip() in choices:
            return given.strip()
        if len(alike := [name for name in choices if name.lower() == given.strip().lower()]) == 1:
            return alike[0]
        remedy = f"Give one of {some_of(choices, 12)}" if choices else "Leave it out"
        raise InputError(
            f"--favourable {given!r} is no decision of model {self.model.name}. {remedy}."
        )
