"""Whether models, seeds and answers are those that a run recorded."""

import hashlib
import json
import platform
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..judging.gate import plain
from ..models.base import Model
from .answers import StoredAnswers
from .records import ModelRecord, RunRecord

FLOAT_ERROR = 1e-3


def same_model(model: Model, then: ModelRecord, run: RunRecord) -> bool | None:
    """By its hash. None if that cannot tell, so that the model's answers must."""
    if run.format == 1:
        now = model.format_1_hash()
        return None if now is None else now == then.hash
    if model.fingerprint() == then.hash:
        return True
    # Each minor version of Python compiles a function differently.
    other_python = run.versions["python"].split(".")[:2] != [*platform.python_version_tuple()[:2]]
    return None if other_python and model.opaque and then.opaque else False


def same_part(then: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Settings that the run did not yet record are left out."""
    return all(now.get(name, own) == own for name, own in then.items())


def seed_hash(name: Any, visit: int, seed: Array) -> str:
    """Ties a line to its seed's file. The values are hashed as they come back from that file."""
    values = np.add(seed, 0.0, dtype=np.float64)  # No minus zero.
    values[values != values] = np.nan
    return hashlib.sha256(json.dumps([name, visit]).encode() + values.tobytes()).hexdigest()[:16]


def same_values(now: Any, then: Any, slack: float = 0.0, error: float = FLOAT_ERROR) -> bool:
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
    slack += error * np.abs(listed[np.isfinite(listed)]).max(initial=1e-3)
    return np.allclose(now, listed, rtol=0, atol=slack, equal_nan=True)
