"""Oracles say whether outputs differ, by how much, which way to push, and how to say it."""

from typing import Any

from .base import Oracle
from .classes import Labels, MultiLabel
from .detection import Detection
from .embeddings import Cosine
from .per_output import PerOutput
from .segmentation import Segmentation
from .values import NonFinite, Steering, Tolerance

_KINDS = (
    Labels,
    MultiLabel,
    Tolerance,
    Steering,
    Cosine,
    Segmentation,
    Detection,
    PerOutput,
    NonFinite,
)
ORACLES: dict[str, Any] = {kind.name: kind for kind in _KINDS}
