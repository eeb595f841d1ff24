"""Search methods."""

from typing import Any

from .base import Method
from .deepxplore import DeepXplore

METHODS: dict[str, Any] = {method.name: method for method in (DeepXplore,)}

__all__ = ["METHODS", "DeepXplore", "Method"]
