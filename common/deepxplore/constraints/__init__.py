"""Constraints say what a search may change."""

from typing import Any

from .base import Constraint
from .blackout import Blackout
from .lighting import Lighting
from .occlusion import Occlusion

CONSTRAINTS: dict[str, Any] = {
    constraint.name: constraint for constraint in (Lighting, Occlusion, Blackout)
}

__all__ = ["CONSTRAINTS", "Blackout", "Constraint", "Lighting", "Occlusion"]
