"""Search methods."""

from typing import Any

from .base import Method
from .concolic import Concolic
from .deepxplore import DeepXplore
from .fuzz import Fuzz
from .guided import Guided, Random
from .maxplore import MultiTopkMaXplore, OneMaXplore, TopkMaXplore
from .released import Released
from .stress import Stress
from .symbolic import Symbolic

METHODS: dict[str, Any] = {
    method.name: method
    for method in (
        Guided,
        DeepXplore,
        Released,
        Random,
        OneMaXplore,
        TopkMaXplore,
        MultiTopkMaXplore,
        Fuzz,
        Concolic,
        Stress,
        Symbolic,
    )
}
