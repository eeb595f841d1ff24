"""From the user's units and layout to a model's own. Works on arrays and on tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core.errors import InputError

Preprocess = Callable[[Any], Any]

_CAFFE_MEAN = np.array([103.939, 116.779, 123.68], np.float32)
_TORCH_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_TORCH_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)

PREPROCESSING: dict[str, Preprocess] = {
    "none": lambda inputs: inputs,
    "unit": lambda inputs: inputs / 255.0,
    "tf": lambda inputs: inputs / 127.5 - 1.0,
    "caffe": lambda inputs: inputs[..., ::-1] - _CAFFE_MEAN,
    "torch": lambda inputs: (inputs / 255.0 - _TORCH_MEAN) / _TORCH_DEVIATION,
}


def check_preprocess(preprocess: str | Preprocess | None) -> None:
    if isinstance(preprocess, str) and preprocess not in PREPROCESSING:
        raise InputError(
            f"Unknown preprocessing {preprocess!r}. Choose from {', '.join(PREPROCESSING)}."
        )


def _fits(shape: Sequence[int], expected: Sequence[int | None]) -> bool:
    return len(shape) == len(expected) and all(
        wanted in (None, side) for side, wanted in zip(shape, expected, strict=True)
    )


def layout(
    shape: tuple[int, ...], expected: tuple[int | None, ...] | None
) -> Callable[[Any, Any], Any] | None:
    """How to arrange inputs of `shape` for a model, or None if they cannot fit.

    The result takes an array library and a batch. It only makes unambiguous changes: a channel
    axis of one added, dropped or flattened, or the channels moved first.
    """
    if expected is None or _fits(shape, expected):
        return lambda ops, batch: batch
    if len(shape) == 3 and _fits((shape[2], *shape[:2]), expected):
        return lambda ops, batch: ops.transpose(batch, (0, 3, 1, 2))
    plain = shape[:2] if len(shape) == 3 and shape[2] == 1 else shape
    options = [plain, (*plain, 1), (1, *plain)]
    if len(plain) == 2:
        options.append((plain[0] * plain[1],))
    for option in options:
        if _fits(option, expected):
            return lambda ops, batch: ops.reshape(batch, (-1, *option))
    return None
