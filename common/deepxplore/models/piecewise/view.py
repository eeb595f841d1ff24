"""A model's neurons before their activations: as the model computes them, and as equations."""

from collections.abc import Callable

import numpy as np

from ...core.arrays import Array, flat, pad_rows
from ...core.errors import InputError
from ..adapters.inspection import Inspector
from .building import Builder, Layer, agree
from .network import Cone

PREACTIVATION = "preactivation"


class Piecewise:
    """Neurons are numbered through all `layers`, each in its framework's own order."""

    def __init__(
        self,
        name: str,
        inspector: Inspector | None,
        arrange: Callable[[Array], Array],
        sample: Array,
    ) -> None:
        if inspector is None or not inspector.lists_calls or inspector.precision != "float32":
            raise InputError(
                f"Model {name} does not show its neurons before their activations. Give the Keras "
                "or PyTorch model, in float32 and with one input."
            )
        self._inspector, self._arrange = inspector, arrange
        sample = sample.astype(np.result_type(sample, np.float32))  # Probes need large values.
        example, builder = pad_rows(sample, inspector.rows or 2)[: inspector.rows or 2], Builder()
        try:
            builder.build(example, arrange, inspector.calls(arrange(example)))
        except (ValueError, IndexError, TypeError) as error:
            raise InputError(
                f"The preprocessing of model {name} is more than a scaling of each value. Give "
                "the plain model with seeds of its own size, and --preprocess for the scaling."
            ) from error
        self.network, self.layers, self.skipped = builder.network, builder.layers, builder.skipped
        self.sizes = {layer.name: len(layer.sites) for layer in self.layers}
        self.starts = np.cumsum([0, *self.sizes.values()])
        if not self.layers or not agree(self.values(sample), self.measure(sample)):
            why = "".join(f" Layer {path}: {why}." for path, why in self.skipped.items())
            raise InputError(
                f"Model {name} does not begin with piecewise-linear layers.{why} Use another "
                "method or criterion."
            )

    @property
    def sites(self) -> Array:
        """For each neuron, a number that those of one layer with one receptive field share."""
        starts = zip(self.layers, self.starts, strict=False)
        return np.concatenate([layer.sites + start for layer, start in starts])

    def measure(self, inputs: Array) -> Array:
        """[inputs, neurons], as the model itself computes them."""
        rows, parts = self._inspector.rows or max(len(inputs), 2), []
        for start in range(0, len(inputs), rows):
            batch = self._arrange(pad_rows(inputs[start : start + rows], rows))
            calls = self._inspector.calls(batch, {layer.call for layer in self.layers})
            parts.append(np.hstack([flat(calls[layer.call].output) for layer in self.layers]))
        return np.concatenate(parts)[: len(inputs)]

    def values(self, inputs: Array) -> Array:
        """The same, from the equations."""
        step, parts = max(1, 2**22 // sum(self.network.sizes.values())), []
        for start in range(0, len(inputs), step):
            columns = np.ascontiguousarray(flat(inputs[start : start + step]).T, np.float32)
            values = self.network.forward(columns)
            parts.append(np.concatenate([values[layer.node] for layer in self.layers]).T)
        return np.concatenate(parts)

    def locate(self, neuron: int) -> tuple[Layer, int]:
        """Its layer, and its number there."""
        at = int(np.searchsorted(self.starts, neuron, "right")) - 1
        return self.layers[at], int(neuron - self.starts[at])

    def cone(self, neurons: Array) -> Cone:
        """Of sorted neurons of one layer."""
        layer, first = self.locate(neurons[0])
        return self.network.cone(layer.node, neurons - neurons[0] + first)

    def conditions(self, neuron: int) -> Array:
        """The neurons whose activations this one reads directly."""
        layer, place = self.locate(neuron)
        pairs = zip(self.layers, self.starts, strict=False)
        starts = {other.kink: start for other, start in pairs if other.kink}
        needs = self.network.needs(layer.node, np.array([place]), starts)
        found = [starts[number] + results for number, results, *_ in needs if number in starts]
        return np.sort(np.concatenate([np.zeros(0, int), *found]))
