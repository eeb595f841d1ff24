"""How far numbers may differ and still count as equal, as a share of the largest of them."""

import numpy as np

from .arrays import Array

FLOAT_ERROR = 1e-4
"""Float32 sums differ by less than this between batches, compilers and processors."""
CLEAR_DIFFERENCE = 10 * FLOAT_ERROR
"""Numbers that differ by more come from different computations."""
HALF_PRECISION_ERROR = 0.05
"""The same as `FLOAT_ERROR`, for a model that computes in 16 bits."""


def largest_finite(values: Array, least: float = 0.0) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=least))


def close(values: Array, expected: Array, share: float = CLEAR_DIFFERENCE) -> bool:
    """NaN equals NaN here, and values near zero are forgiven a little more."""
    slack = share * largest_finite(expected, 1e-3)
    return values.shape == expected.shape and np.allclose(values, expected, 0, slack, True)
