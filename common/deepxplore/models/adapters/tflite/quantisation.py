"""Between real values and a tensor's stored type. `details` are LiteRT's, of that tensor."""

from typing import Any

import numpy as np

from ....core.arrays import Array

_FEWEST_STEPS = 4


def is_quantised(details: Any) -> bool:
    return bool(details["quantization"][0]) and np.issubdtype(details["dtype"], np.integer)


def quantised(values: Array, details: Any) -> Array:
    if is_quantised(details):
        (scale, zero), limits = details["quantization"], np.iinfo(details["dtype"])
        values = np.clip(np.rint(values / scale) + zero, limits.min, limits.max)
    return np.ascontiguousarray(values, details["dtype"])


def dequantised(values: Array, details: Any) -> Array:
    if not is_quantised(details):
        return values
    scale, zero = details["quantization"]
    return (values.astype(np.float32) - zero) * np.float32(scale)


def misfit(values: Array, details: Any) -> str:
    """Why a quantised input cannot hold these values, if it cannot."""
    limits, scale = np.iinfo(details["dtype"]), details["quantization"][0]
    low, high = dequantised(np.array([limits.min, limits.max]), details)
    text = (
        f"for values from {low:.4g} to {high:.4g}, but the preprocessed seeds run from "
        f"{values.min():.4g} to {values.max():.4g}"
    )
    # Zero fits every range, and a black background would hide the rest.
    outside = ((values < low - scale) | (values > high + scale))[values != 0]
    if outside.mean() > 0.5:
        return f"{text}, so most are clipped"
    if np.ptp(values) < _FEWEST_STEPS * scale and len(np.unique(values)) > _FEWEST_STEPS:
        return f"{text}, so rounding leaves almost nothing of them"
    return ""
