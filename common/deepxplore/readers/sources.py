"""Turns whatever a user has into `Seeds`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..models.base import Model
from ..seeds import Seeds
from .arrays import array_seeds


def load_seeds(source: Any, *, models: Sequence[Model] = ()) -> Seeds:
    return source if isinstance(source, Seeds) else array_seeds(np.asarray(source))
