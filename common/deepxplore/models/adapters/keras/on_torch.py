"""Keras on PyTorch, where we listen to the operations as they run."""

from collections.abc import Callable
from typing import Any

import keras
import torch

from ..engines.torch import LastActivations, Torch
from .state import unchanged

_SHAPE_OPS = ("clone", "contiguous", "flatten", "reshape", "squeeze", "to", "unsqueeze", "view")


def engine(network: Any) -> Torch:
    return Torch()


class Watch(LastActivations):
    is_tensor = staticmethod(torch.is_tensor)

    def __init__(self, network: Any, engine: Torch) -> None:
        super().__init__()
        self._network, self._device = network, engine.torch_device
        self._copies: dict[int, tuple[Any, Any]] = {}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = super().__torch_function__(func, types, args, kwargs)
        if getattr(func, "__name__", "") in _SHAPE_OPS and args:
            self._copies[id(result)] = result, self.source(args[0])
        return result

    def call(self, function: Callable[[Any], Any], batch: Any) -> Any:
        """Weights that live on another device are copied, not moved."""
        away = [own for own in self._network.variables if own.value.device != self._device]
        copies = [(own, own.value.to(self._device)) for own in away]
        with keras.device(str(self._device)), unchanged(self._network, copies), self:
            return function(batch)

    def is_nested(self, tensor: Any) -> bool:
        return False

    def source(self, tensor: Any) -> Any:
        return self._copies.get(id(tensor), (None, tensor))[1]

    def last_activation(self, output: Any) -> tuple[str | None, Any]:
        return self.of(self.source(output))
