"""Oracles say whether outputs differ, by how much, which way to push, and how to say it."""

from typing import Any

from .base import Oracle
from .classes import Labels, MultiLabel
from .embeddings import Cosine
from .nonfinite import NonFinite
from .per_output import PerOutput
from .segmentation import Segmentation
from .values import Steering, Tolerance

ORACLES: dict[str, Any] = {
    own.name: own
    for own in (Labels, MultiLabel, Tolerance, Steering, Cosine, Segmentation, PerOutput, NonFinite)
}
