"""The ability to read and replace a model's inner tensors."""

from collections.abc import Sequence
from typing import Any

from ..core.arrays import Array
from .adapters.base import Adapter
from .adapters.inspection import Inspector
from .outputs import Head
from .runner import Runner


class Inspection:
    """`returns_only_values` says that `Model.values` is all that `returned` would show."""

    def __init__(self, runner: Runner, heads: Sequence[Head]) -> None:
        self._runner = runner
        self.returns_only_values = runner.returns_floats and len(runner.activations) == len(heads)

    def __bool__(self) -> bool:
        return type(self._runner.adapter).inspector is not Adapter.inspector

    def open(self) -> Inspector | None:
        if inspector := self._runner.adapter.inspector():
            inspector.name = self._runner.name
        return inspector

    def returned(self, inputs: Array) -> dict[str, Array]:
        """All that the model returns, of any type, by name. Every model can give this."""
        return self._runner.returned(inputs)

    def arrange(self, inputs: Array) -> Any:
        """Raw inputs as the framework's model, and so its inspector, takes them."""
        return self._runner.arranged(inputs)
