"""Search methods."""

from typing import Any

from .base import Method
from .deepxplore import DeepXplore
from .guided import Guided, Random

METHODS: dict[str, Any] = {method.name: method for method in (Guided, DeepXplore, Random)}

__all__ = ["METHODS", "DeepXplore", "Guided", "Method", "Random"]
