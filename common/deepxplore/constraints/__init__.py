"""Constraints say what a search may change."""

from typing import Any

from .additions import Additions
from .base import Constraint
from .blackout import Blackout
from .conditions import SINGLE_CONDITIONS, Camera, Transform
from .features import Features
from .lighting import Lighting
from .norms import L0, Chain, Linf
from .occlusion import Occlusion
from .per_input import PerInput
from .records import Records
from .records.twins import TwinRecords
from .rules import Rule
from .typing import Typing

_CONDITIONS: list[Any] = [Camera, *SINGLE_CONDITIONS]
CONDITIONS = {kind.name: kind for kind in _CONDITIONS}
_KINDS: list[Any] = [
    Lighting,
    Occlusion,
    Blackout,
    Linf,
    L0,
    Chain,
    Features,
    Records,
    TwinRecords,
    Additions,
    PerInput,
    Typing,
]
CONSTRAINTS: dict[str, Any] = {kind.name: kind for kind in _KINDS} | CONDITIONS
