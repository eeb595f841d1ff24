"""PyTorch modules, as functions that give outputs only."""

import sys
from typing import Any

from ...core.arrays import Array
from ...core.errors import InputError
from .base import Loading
from .function import Function


class PyTorch(Function):
    channels_first = True

    def __init__(self, source: Any, loading: Loading) -> None:
        super().__init__(source, loading)
        if source.training:
            raise InputError(f"Model {self.name} is in training mode. Call its eval() first.")

    @staticmethod
    def recognises(source: Any) -> bool:
        return "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module)

    def call(self, batch: Array) -> Any:
        import torch

        with torch.no_grad():
            return self.source(torch.from_numpy(batch))
