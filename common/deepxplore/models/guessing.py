"""Guesses what a model's outputs mean, and tests each guess against the values that it gives."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array, flat
from ..core.errors import InputError
from .outputs import Head, named_kinds

_REGRESSION_LOSSES = ("mse", "mae", "mean", "huber", "cosh", "regress")
# Probabilities that were computed in half precision, or rescaled, stray this far past 0 and 1.
_ROUNDING = 2e-3


class OutputSample(NamedTuple):
    """What is known of one output on some seeds.

    Attributes:
        activation: The last one: "softmax", "sigmoid", "none" if there surely is none, or None.
        hint: Words about its purpose, such as the name of the training loss.
    """

    values: Array
    activation: str | None = None
    hint: str = ""


def read_heads(
    model: str,
    outputs: Mapping[str, OutputSample],
    given: str | None,
    inputs: Array,
    channels_first: bool,
) -> list[Head]:
    """The outputs that `given` names, or all of them, each of its given or guessed kind."""
    kinds: Mapping[str, str | None] = named_kinds(given) or dict.fromkeys(outputs, given)
    if missing := [name for name in kinds if name not in outputs]:
        raise InputError(
            f"Model {model} has no output {missing[0]!r}. It has {', '.join(map(repr, outputs))}."
        )
    heads = []
    for name, kind in kinds.items():
        evidence, doubt = outputs[name], ""
        shape = evidence.values.shape[1:] or (1,)
        first = channels_first and len(shape) == 3
        if kind is None:
            kind, doubt = _guess(evidence, name, inputs, 1 if first else -1)
        if kind == "segmentation" and len(shape) not in (2, 3):
            raise InputError(
                f"Model {model} gives an output of shape {shape}, but a segmentation needs a "
                "height, a width and a score per class. Give another --output."
            )
        probabilities = kind in ("softmax", "sigmoid", "multilabel")
        if kind == "segmentation":
            probabilities = evidence.activation != "none" and _within_0_and_1(evidence.values)
        heads.append(
            Head(name, kind, shape, probabilities, first and kind == "segmentation", doubt)
        )
    return heads


def _within_0_and_1(values: Array) -> bool:
    finite = values[np.isfinite(values)]
    return bool(finite.size and finite.min() >= -_ROUNDING and finite.max() <= 1 + _ROUNDING)


def _sums_to_1(values: Array, axis: int) -> bool:
    # Quantised probabilities lose up to half of a 1/256 step each.
    slack = min(0.4, 0.01 + values.shape[axis] / 512)
    return values.shape[axis] > 1 and bool(np.abs(values.sum(axis=axis) - 1).max() < slack)


def _guess(evidence: OutputSample, name: str, inputs: Array, channel_axis: int) -> tuple[str, str]:
    """From the last activation, the training loss and the values, in that order; and any doubt."""
    activation, hint, shape = evidence.activation, evidence.hint.lower(), evidence.values.shape[1:]
    usable = np.isfinite(flat(evidence.values)).all(axis=1)
    values, inputs = evidence.values[usable].astype(np.float64), inputs[usable]
    bounded = activation != "none" and _within_0_and_1(values)
    if sum(side > 1 for side in shape) > 1:
        if len(shape) == 3 and bounded and _sums_to_1(values, channel_axis):
            return "segmentation", ""
        rebuilds = _rebuilds(flat(values), flat(inputs))
        return "regression", "" if rebuilds else f"it has the shape {shape}, not one row"
    rows, width = flat(values), math.prod(shape)
    if activation == "softmax":
        return "softmax", ""
    if any(word in hint for word in _REGRESSION_LOSSES) or _rebuilds(rows, flat(inputs)):
        return "regression", ""
    if bounded and activation != "sigmoid" and _sums_to_1(rows, 1):
        return "softmax", ""
    if "crossentropy" in hint or "logit" in name.lower():
        return ("multilabel" if width > 1 else "sigmoid") if bounded else "logits", ""
    if width > 2 and len(rows) and np.abs(np.linalg.norm(rows, axis=1) - 1).max() < 0.02:
        return "embedding", ""
    if bounded or activation == "sigmoid":
        return "sigmoid" if width == 1 else "multilabel", ""
    return ("logits", _doubt_about_logits(rows, inputs)) if width > 1 else ("regression", "")


def _rebuilds(outputs: Array, inputs: Array) -> bool:
    """Whether the outputs follow the inputs value by value, as an autoencoder's do."""
    if (
        outputs.shape != inputs.shape
        or outputs.shape[1] < 4
        or not (outputs.size and np.ptp(outputs) and np.ptp(inputs))
    ):
        return False
    return bool(np.corrcoef(outputs.ravel(), inputs.ravel())[0, 1] > 0.6)


def _doubt_about_logits(rows: Array, inputs: Array) -> str:
    """Unbounded outputs are usually logits, so this needs evidence against them."""
    if len(rows) < 2:
        return ""
    width, ranked = rows.shape[1], np.sort(rows, axis=1)
    lead = ranked[:, -1] - ranked[:, -2]
    if width >= 16 and width == flat(inputs).shape[1]:
        return "it has as many values as an input, like an autoencoder's"
    if width % 16 == 0:
        # The largest of n normal values lies under √(2 ln n) deviations above their mean.
        height = (ranked[:, -1] - rows.mean(axis=1)) / np.maximum(rows.std(axis=1), 1e-30)
        if np.median(height) < 1.15 * math.sqrt(2 * math.log(width)):
            return f"none of its {width} values stands out, like an embedding's"
    if (rows.std(axis=0) > 1e-4 * np.abs(rows).max(axis=0)).all():
        if np.median(lead) > 40:
            return f"its values lie {np.median(lead):.3g} apart, which is far for logits"
        if len(rows) >= 16 and np.ptp(rows.argmax(axis=1)) == 0 and lead.min() > 10:
            return "the same column is by far the largest for every seed"
    return ""
