"""What a model's outputs mean, and how they become scores."""

from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError

OUTPUTS = {
    "softmax": "class probabilities",
    "logits": "class logits",
    "sigmoid": "one probability, of class 1",
    "multilabel": "a probability per label",
    "regression": "values",
}
_SMALLEST = 1e-30


def task(kind: str | None) -> str:
    """Models can be compared if this is the same."""
    return str(kind) if kind in ("regression", "multilabel") else "classes"


def read_outputs(
    name: str, outputs: Array, kind: str | None, activation: str | None, loss: str
) -> tuple[str, int]:
    """The kind of these outputs, guessed unless it is given, and the number of scores."""
    if kind is None and sum(side > 1 for side in outputs.shape[1:]) > 1:
        raise InputError(
            f"Model {name} gives an output of shape {outputs.shape[1:]} per input, not one row. To "
            "compare it value by value, pass --output regression and --tolerance."
        )
    outputs = outputs.reshape(len(outputs), -1)
    kind = kind or _guess(outputs, activation, loss)
    return kind, to_scores(np, kind, outputs).shape[1]


def _guess(outputs: Array, activation: str | None, loss: str) -> str:
    """Guess from the last activation, the training loss and a few outputs, in that order."""
    columns = outputs.shape[1]
    if activation == "softmax":
        return "softmax"
    if any(word in loss for word in ("mse", "mae", "mean", "huber", "cosh")):
        return "regression"
    if activation == "sigmoid":
        return "sigmoid" if columns == 1 else "multilabel"
    finite = outputs[np.isfinite(outputs).all(axis=1)]
    if activation != "none" and len(finite) and finite.min() >= 0 and finite.max() <= 1:
        # Quantised probabilities lose up to half of a 1/256 step each.
        slack = min(0.4, 0.01 + columns / 512)
        if columns > 1 and np.abs(finite.sum(axis=1) - 1).max() < slack:
            return "softmax"
        return "sigmoid" if columns == 1 else "multilabel"
    return "logits" if columns > 1 or "crossentropy" in loss else "regression"


def to_scores(ops: Any, kind: str, outputs: Any, logits: Any = None) -> Any:
    """Logits for classifiers, values for regressors. One sigmoid becomes two classes.

    `logits` is the input of the last activation, if it is visible: unlike the logarithm of a
    probability, it never saturates.
    """
    if kind == "regression":
        return outputs
    if kind == "logits":
        logits = outputs
    elif logits is None:
        logits = ops.log(ops.maximum(outputs, _SMALLEST))
        if kind != "softmax":
            logits = logits - ops.log(ops.maximum(1 - outputs, _SMALLEST))
    if kind != "multilabel" and logits.shape[1] == 1:
        return ops.concatenate([ops.zeros_like(logits), logits], axis=1)
    return logits
