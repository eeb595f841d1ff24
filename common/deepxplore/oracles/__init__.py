"""Oracles say whether outputs differ, by how much, which way to push, and how to say it."""

from typing import Any

from .base import Oracle
from .classes import Labels, MultiLabel
from .nonfinite import NonFinite
from .values import Steering, Tolerance

ORACLES: dict[str, Any] = {
    oracle.name: oracle for oracle in (Labels, MultiLabel, Tolerance, Steering, NonFinite)
}
