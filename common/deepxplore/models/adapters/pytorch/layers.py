"""Decides which modules' outputs are measured, and puts their channels last."""

from collections.abc import Collection
from typing import Any

import torch

from ..base import Pass, unused

_FIRST = ("Conv", "BatchNorm", "InstanceNorm", "GroupNorm", "Pool", "2d")
_LAST = ("Linear", "LayerNorm", "Embedding", "MultiheadAttention", "RNN", "LSTM", "GRU")


class Layers:
    """Fills in the layers of one pass over `rows` inputs."""

    def __init__(self, rows: int, exclude: Collection[str], into: Pass) -> None:
        self._rows, self._exclude, self._into = rows, exclude, into
        self._layouts: dict[torch.Size, bool] = {}
        self._convolutions: list[str] = []
        into.convolutions = self._convolutions

    def add(self, path: str, kind: str, output: Any, *, passes_on: bool, convolves: bool) -> None:
        """`kind` holds the name of the module's class, and perhaps those of its bases."""
        if reason := self._reason_to_skip(path, output, passes_on):
            self._into.skipped[path] = reason
            return
        if output.ndim > 2 and self._channels_first(kind, output):
            output = output.movedim(1, -1)
        # A copy, since the next step may work in place.
        self._into.layers[name := unused(path, self._into.layers)] = output.clone()
        if convolves:
            self._convolutions.append(name)

    def _reason_to_skip(self, path: str, output: Any, passes_on: bool) -> str | None:
        if not torch.is_tensor(output):
            return "its output is not a tensor"
        if not output.is_floating_point():
            return f"its output is {str(output.dtype).removeprefix('torch.')}, not a real number"
        if output.shape[:1] != (self._rows,):
            return "its output has no fixed shape per input"
        if passes_on:
            return "it only passes on or reshapes values"
        return "it was excluded" if path in self._exclude else None

    def _channels_first(self, kind: str, output: Any) -> bool:
        """PyTorch does not say, so activations follow the last layer that gave their shape."""
        first = any(word in kind for word in _FIRST)
        if "LayerNorm" in kind and "2d" not in kind:  # ConvNeXt's own serves both layouts.
            self._layouts.setdefault(output.shape, False)
        elif first or any(word in kind for word in _LAST):
            self._layouts[output.shape] = first
        return self._layouts.get(output.shape, output.ndim > 3)
