"""Looks inside a Keras model, which runs eagerly for that."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from ....core.arrays import Array, pad_rows
from ..base import named_tensors, unused
from ..calls import Call
from ..inspection import INPUT, PRECISIONS, Inspector
from .backend import keras
from .calls import record_calls
from .layers import walk
from .taps import listening


class KerasInspector(Inspector):
    lists_calls = True

    def __init__(self, network: Any, packed: Callable[[Any], Any]) -> None:
        super().__init__()
        self._network, self._packed = network, packed
        self._layers = {
            path: layer
            for path, layer in walk(network).items()
            if not isinstance(layer, keras.Model | keras.layers.InputLayer)
        }
        types = {layer.compute_dtype for layer in self._layers.values()}
        types |= {weight.dtype for weight in network.weights}
        self.precision = next((own for own in PRECISIONS[::-1] if own in types), "float32")

    def run(
        self, batch: Any, wanted: Collection[str] | None = None, forced: Mapping[str, Array] = {}
    ) -> dict[str, Array]:
        rows = len(keras.tree.flatten(batch)[0])
        padded = max(rows, 2)  # oneDNN is very slow on a batch of one.
        tensors: dict[str, Array] = {}
        seen: list[str] = []

        def record(path: str, arguments: Any, result: Any) -> Any:
            if not hasattr(result, "shape") or tuple(result.shape[:1]) != (padded,):
                return result
            if "float" not in keras.backend.standardize_dtype(result.dtype):
                return result
            seen.append(name := unused(path, seen))
            if wanted is None or name in wanted:
                tensors[name] = keras.ops.convert_to_numpy(keras.ops.cast(result, "float32"))[:rows]
            if name not in forced:
                return result
            return keras.ops.cast(pad_rows(forced[name].astype(np.float32), padded), result.dtype)

        batch = keras.tree.map_structure(lambda own: keras.ops.array(pad_rows(own, padded)), batch)
        batch = batch if isinstance(batch, dict) else record(INPUT, (), batch)
        with ExitStack() as stack:
            for path, layer in self._layers.items():
                stack.enter_context(listening(layer, partial(record, path)))
            results = self._network(self._packed(batch), training=False)
        self._last, before = seen[-1], len(seen)
        for result in named_tensors(results).values():
            record("the output", (), result)
        self.outputs = seen[before:]
        return tensors

    def calls(self, batch: Array, wanted: Collection[int] | None = None) -> list[Call]:
        def call(tensor: Any) -> Any:
            return self._network(self._packed(tensor), training=False)

        return record_calls(self._network, walk(self._network), call, batch, wanted)

    def layer_of(self, tensor: str) -> str:
        return self._last if tensor in self.outputs else tensor
