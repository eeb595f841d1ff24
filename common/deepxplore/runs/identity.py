"""Whether models, seeds and answers are those that a run recorded."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.tolerances import CLEAR_DIFFERENCE, largest_finite
from ..judging.gate import plain
from ..models.spec import ModelSpec
from .answers import StoredAnswers


def same_model(now: str, then: ModelSpec) -> bool | None:
    """By a model's hash. None if that cannot tell, so that the model's answers must."""
    if then.hash_is_current:
        return now == then.hash
    return now.startswith(then.hash) or None


def same_part(then: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Settings that the run did not yet record are left out."""
    return all(now.get(name, value) == value for name, value in then.items())


def seed_hash(name: Any, visit: int, seed: Array) -> str:
    """Ties a line to its seed's file. The values are hashed as they come back from that file."""
    values = np.add(seed, 0.0, dtype=np.float64)  # No minus zero.
    values[values != values] = np.nan
    return hashlib.sha256(json.dumps([name, visit]).encode() + values.tobytes()).hexdigest()[:16]


def same_values(now: Any, then: Any, slack: float = 0.0, error: float = CLEAR_DIFFERENCE) -> bool:
    """Whether a recorded field has these values, to the rounding error of another processor."""
    now, then = np.asarray(now), then.load() if isinstance(then, StoredAnswers) else then
    try:
        listed = np.array(then, np.float64)
    except (TypeError, ValueError, OverflowError):
        return bool(plain(now) == then)
    if listed.shape != now.shape or now.dtype.kind not in "fiub":
        return bool(plain(now) == plain(then))
    if now.dtype.kind != "f":  # In a map of labels, a few pixels are ties.
        return bool(np.mean(now != listed) <= error)
    slack += error * largest_finite(listed, 1e-3)
    return np.allclose(now, listed, rtol=0, atol=slack, equal_nan=True)
