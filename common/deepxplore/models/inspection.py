"""The ability to read and replace a model's inner tensors."""

from typing import Any

from ..core.arrays import Array
from .adapters.base import Adapter
from .adapters.inspection import Inspector
from .runner import Runner


class Inspection:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def __bool__(self) -> bool:
        return type(self._runner.adapter).inspector is not Adapter.inspector

    def open(self) -> Inspector | None:
        return self._runner.adapter.inspector()

    def returned(self, inputs: Array) -> dict[str, Array]:
        """All that the model returns, of any type, by name. Every model can give this."""
        return self._runner.returned(inputs)

    def arrange(self, inputs: Array) -> Any:
        """Raw inputs as the framework's model, and so its inspector, takes them."""
        return self._runner.arranged(inputs)
