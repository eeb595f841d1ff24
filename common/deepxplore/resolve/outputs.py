"""What one output of one model means: given, declared, or tested on its values."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, flat
from ..core.errors import InputError
from ..models.outputs import OUTPUTS, Head
from ..models.spec import Source

_REGRESSION_LOSSES = ("mse", "mae", "mean", "huber", "cosh", "regress")
_PROBABILITIES = {"softmax": "logits", "sigmoid": "logits", "multilabel": "multilabel-logits"}
# Probabilities that were computed in half precision, or rescaled, stray this far past 0 and 1.
_ROUNDING = 2e-3
_LARGEST_LOGIT = 40


class Meaning(NamedTuple):
    """`doubt` says why a tested kind is not to be relied on, if it is not."""

    kind: str
    source: Source = "tested"
    doubt: str = ""


@dataclass(frozen=True)
class OutputSample:
    """One output of a model on some seeds.

    Attributes:
        activation: The last one: "softmax", "sigmoid", "none" if there surely is none, or None.
        purpose: Words on what the model is for, such as the name of its training loss.
        channels_first: Whether the model takes pictures so, and so may give them so.
        discrete: Whether its type holds only whole numbers.
    """

    model: str
    name: str
    values: Array
    inputs: Array
    activation: str | None
    purpose: str
    channels_first: bool
    discrete: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[1:] or (1,)

    @property
    def finite(self) -> Array:
        return self.values[np.isfinite(self.values)]

    @property
    def bounded(self) -> bool:
        """Whether the values may be probabilities."""
        finite = self.finite
        within = finite.size and finite.min() >= -_ROUNDING and finite.max() <= 1 + _ROUNDING
        return self.activation != "none" and bool(within)

    def head(self, meaning: Meaning) -> Head:
        kind, probabilities = meaning.kind, meaning.kind in _PROBABILITIES
        if kind == "segmentation":
            if len(self.shape) not in (2, 3):
                raise InputError(
                    f"Model {self.model} gives an output of shape {self.shape}, but a segmentation "
                    "needs a height, a width and a score per class. Give another --output."
                )
            probabilities = self.bounded
        first = kind == "segmentation" and self.channels_first and len(self.shape) == 3
        return Head(self.name, kind, self.shape, probabilities, first, meaning.doubt)

    def as_kind(self, kind: str) -> str:
        """A kind for the same task, which suits these values."""
        return kind if self.bounded else _PROBABILITIES.get(kind, kind)


def check_given(sample: OutputSample, kind: str) -> None:
    """Logits that are read as probabilities would hide every difference beyond 0 and 1."""
    finite = sample.finite
    if kind in _PROBABILITIES and finite.size and not -0.05 < finite.min() <= finite.max() < 1.05:
        raise InputError(
            f"Model {sample.model} is said to give {OUTPUTS[kind]}, but its values run from "
            f"{finite.min():.3g} to {finite.max():.3g}. If they are logits, pass --output "
            f"{_PROBABILITIES[kind]}."
        )


def infer(sample: OutputSample) -> Meaning:
    """From the last activation, the training loss and the values, in that order."""
    usable = np.isfinite(flat(sample.values)).all(axis=1)
    values, inputs = sample.values[usable].astype(np.float64), flat(sample.inputs[usable])
    rows, shape, bounded = flat(values), sample.shape, sample.bounded
    like_labels = (
        rows.size and rows.shape[1] == 1 and not (rows % 1).any() and np.abs(rows).max() < 64
    )
    is_map = sum(side > 1 for side in shape) > 1
    if (is_map or not bounded) and (
        sample.discrete or (like_labels and np.ptp(rows) and not sample.purpose)
    ):
        return Meaning("exact", "declared" if sample.discrete else "tested")
    if is_map:
        if len(shape) == 3 and bounded and _sums_to_1(values, 1 if sample.channels_first else -1):
            return Meaning("segmentation")
        doubt = "" if _rebuilds(rows, inputs) else f"it has the shape {shape}, not one row"
        return Meaning("regression", doubt=doubt)
    width, purpose = math.prod(shape), sample.purpose.lower()
    each_label = "sigmoid" if width == 1 else "multilabel"
    if sample.activation == "softmax":
        return Meaning("softmax", "declared")
    if any(word in purpose for word in _REGRESSION_LOSSES):
        return Meaning("regression", "declared")
    if not sample.discrete and _rebuilds(rows, inputs):
        return Meaning("regression")
    if bounded and sample.activation != "sigmoid" and _sums_to_1(rows, 1):
        return Meaning("softmax")
    if "binary" in purpose and "crossentropy" in purpose:
        return Meaning(sample.as_kind(each_label), "declared")
    if "crossentropy" in purpose or "logit" in sample.name.lower():
        return Meaning(each_label if bounded else "logits", "declared")
    if width > 2 and len(rows) and np.abs(np.linalg.norm(rows, axis=1) - 1).max() < 0.02:
        return Meaning("embedding")
    if bounded or sample.activation == "sigmoid":
        return Meaning(each_label)
    if width == 1:
        return Meaning("regression", doubt=_doubt_about_a_value(rows))
    return Meaning("logits", doubt=_doubt_about_logits(rows, inputs))


def _sums_to_1(values: Array, axis: int) -> bool:
    # Quantised probabilities lose up to half of a 1/256 step each.
    slack = min(0.4, 0.01 + values.shape[axis] / 512)
    return values.shape[axis] > 1 and bool(np.abs(values.sum(axis=axis) - 1).max() < slack)


def _rebuilds(outputs: Array, inputs: Array) -> bool:
    """Whether the outputs follow the inputs value by value, as an autoencoder's do."""
    if outputs.shape != inputs.shape or outputs.shape[1] < 4 or not outputs.size:
        return False
    varies = np.ptp(outputs) and np.ptp(inputs)
    return bool(varies and np.corrcoef(outputs.ravel(), inputs.ravel())[0, 1] > 0.6)


def _doubt_about_a_value(rows: Array) -> str:
    if rows.size and rows.min() < 0 and np.median(np.abs(rows)) < _LARGEST_LOGIT:
        return "its one number may be a value, or a logit whose sign is the class"
    return ""


def _doubt_about_logits(rows: Array, inputs: Array) -> str:
    """Unbounded columns are read as logits only if they look like a trained classifier's."""
    if len(rows) < 2 or np.abs(np.logaddexp.reduce(rows, axis=1)).max() < 0.02:
        return ""  # The second is the mark of log-probabilities.
    width, ranked, spread = rows.shape[1], np.sort(rows, axis=1), rows.std(axis=0)
    lead = ranked[:, -1] - ranked[:, -2]
    # The largest of n normal values lies under √(2 ln n) deviations above their mean.
    height = (ranked[:, -1] - rows.mean(axis=1)) / np.maximum(rows.std(axis=1), 1e-30)
    stands_out = np.median(height) > 1.15 * math.sqrt(2 * math.log(width))
    if width >= 16 and width == inputs.shape[1]:
        return "it has as many values as an input, like an autoencoder's"
    if width % 16 == 0 and not stands_out:
        return f"none of its {width} values stands out, like an embedding's"
    if (spread <= 1e-4 * np.abs(rows).max(axis=0)).any():
        return ""  # A constant column is a reference class, and no target of a regression.
    if np.median(lead) > _LARGEST_LOGIT:
        return f"its values lie {np.median(lead):.3g} apart, which is far for logits"
    if len(rows) < 8 or stands_out:
        return ""
    if len(rows) >= 16 and np.ptp(rows.argmax(axis=1)) == 0 and lead.min() > 10:
        return "the same column is by far the largest for every seed"
    if rows.min() > 0:
        return "all its values are positive, which is rare for logits"
    if ((spread > 0.25) & (spread < 1.5) & (np.abs(rows.mean(axis=0)) < 0.75)).all():
        return "its columns have a mean near 0 and a deviation near 1, like standardised targets"
    return ""
