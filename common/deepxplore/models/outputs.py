"""What a model's outputs mean, and how they become scores."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.errors import InputError

OUTPUTS = {
    "softmax": "class probabilities",
    "logits": "class logits",
    "sigmoid": "one probability, of class 1",
    "multilabel": "a probability per label",
    "multilabel-logits": "a logit per label",
    "regression": "values",
    "exact": "labels, indices or counts, which must be equal",
    "embedding": "an embedding",
    "segmentation": "class scores for each pixel",
    "detection": "boxes, each with a score and a class",
}
_TASKS = dict.fromkeys(("softmax", "logits", "sigmoid"), "classes")
_TASKS |= {"multilabel-logits": "multilabel", "exact": "regression"}
_SMALLEST = 1e-30


class Output(NamedTuple):
    """One output of a batch.

    Attributes:
        logits: What went into its last softmax or sigmoid, if that is visible. Unlike the
            logarithm of a probability, it never saturates.
    """

    values: Any
    logits: Any = None


@dataclass(frozen=True)
class Head:
    """One output of a model, and what it means.

    Attributes:
        shape: Per input, as the model gives it.
        probabilities: Whether it holds probabilities, whose logarithms are its scores.
        channels_first: Whether it is an image whose channels are moved last in the scores.
        doubt: Why a guessed `kind` is not to be relied on, if it is not.
        classes, columns: Where the models' classes differ: all of them, and the place of each
            among this model's scores, or -1.
    """

    name: str
    kind: str
    shape: tuple[int, ...]
    probabilities: bool = False
    channels_first: bool = False
    doubt: str = ""
    classes: tuple[str, ...] = ()
    columns: tuple[int, ...] = ()

    @property
    def task(self) -> str:
        """Outputs can be compared if this is the same."""
        return task_of(self.kind)

    @property
    def _arranged_shape(self) -> tuple[int, ...]:
        if self.kind == "segmentation" and len(self.shape) == 2:
            return (*self.shape, 1)
        return (*self.shape[1:], self.shape[0]) if self.channels_first else self.shape

    @property
    def _is_binary(self) -> bool:
        """One logit or probability stands for two classes."""
        if self.kind == "segmentation":
            return self._arranged_shape[-1] == 1
        return self.task == "classes" and math.prod(self.shape) == 1

    @property
    def score_shape(self) -> tuple[int, ...]:
        """The shape that its scores have before they are flattened, channels last."""
        if self.columns:
            return (len(self.columns),)
        return (*self._arranged_shape[:-1], 2) if self._is_binary else self._arranged_shape

    @property
    def width(self) -> int:
        return math.prod(self.score_shape)

    def scores(self, ops: Any, output: Output) -> Any:
        """[inputs, width]: logits for classifiers, and values for the others."""
        scores = output.values
        if self.probabilities and output.logits is not None and self.kind != "segmentation":
            scores = output.logits
        elif self.probabilities:
            scores = ops.log(ops.maximum(output.values, _SMALLEST))
            if self.kind == "multilabel" or self._is_binary:
                scores = scores - ops.log(ops.maximum(1 - output.values, _SMALLEST))
        if self.channels_first:
            scores = ops.transpose(scores, (0, 2, 3, 1))
        if self._is_binary:
            scores = ops.reshape(scores, (-1, 1))
            scores = ops.concatenate([ops.zeros_like(scores), scores], axis=1)
        if self.columns:
            scores = ops.reshape(scores, (-1, max(self.columns) + 1))
            never = ops.min(scores, axis=1, keepdims=True) - 30
            picked = [never if at < 0 else scores[:, at : at + 1] for at in self.columns]
            scores = ops.concatenate(picked, axis=1)
        return ops.reshape(scores, (-1, self.width))


def task_of(kind: str) -> str:
    return _TASKS.get(kind, kind)


def joined_scores(ops: Any, heads: Sequence[Head], outputs: Mapping[str, Output]) -> Any:
    scores = [head.scores(ops, outputs[head.name]) for head in heads]
    return ops.concatenate(scores, axis=1) if len(scores) > 1 else scores[0]


def output_text(output: str | Mapping[str, str] | None) -> str | None:
    """A kind, or kinds by output name as "name=kind,name=kind". Raises on an unknown kind."""
    if isinstance(output, Mapping):
        output = ",".join(f"{name}={kind}" for name, kind in output.items())
    for kind in [] if output is None else named_kinds(output).values() or [output]:
        if kind not in OUTPUTS:
            raise InputError(f"Unknown output {kind!r}. Choose from {', '.join(OUTPUTS)}.")
    return output


def named_kinds(output: str | None) -> dict[str, str]:
    pairs = (item.rpartition("=") for item in str(output).split(",") if "=" in str(output))
    return {name.strip(): kind.strip() for name, _, kind in pairs}
