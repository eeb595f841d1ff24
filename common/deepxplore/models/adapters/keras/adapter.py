"""Runs a Keras model in inference mode, and never changes it."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..base import Adapter, Input, Loading, Pass
from ..inspection import Inspector


class Keras(Adapter):
    def __init__(self, source: Any, loading: Loading) -> None:
        from .backend import engine_for
        from .files import load
        from .layers import scales_before_first_weights, walk

        network, self.loss = load(source, loading) if isinstance(source, Path) else (source, "")
        super().__init__(network, replace(loading, name=loading.name or network.name))
        self.network, self.engine = network, engine_for(network)
        loss = getattr(network, "loss", None)
        self.loss = self.loss or str(getattr(loss, "__name__", getattr(loss, "name", loss or "")))
        self.dtype, declared = np.float32, getattr(network, "inputs", None) or ()
        try:
            self._structure = network.input
        except (AttributeError, ValueError):  # A subclassed model, or one that was never called.
            self._structure = None
        named = self._structure if isinstance(self._structure, dict) else {}
        self.inputs = {
            name: Input(tuple(x.shape[1:]), np.float32 if "float16" in x.dtype else x.dtype)
            for name, x in (named or {x.name: x for x in declared}).items()
        }
        layers = list(walk(network).values())
        types = {layer.compute_dtype for layer in (network, *layers)}
        self.batch_independent = not types & {"float16", "bfloat16"}
        self.rescales = scales_before_first_weights(layers)

    @staticmethod
    def recognises(source: Any) -> bool:
        """It takes any file, since Keras models go by many suffixes."""
        if isinstance(source, Path):
            return not source.is_dir()
        return "keras" in sys.modules and isinstance(source, sys.modules["keras"].layers.Layer)

    def fingerprint(self) -> str:
        from .layers import fingerprint

        return fingerprint(self.network)

    def settled(self, example: Callable[[], Any]) -> Adapter:
        if not self.network.built:  # Weights made during tracing would belong to the trace.
            self.network(self._packed(example()), training=False)
        return self

    def run(self, batch: Any) -> Pass:
        from .taps import tapped_call

        return tapped_call(self.network, self.engine, self._packed(batch), self.loading)

    def inspector(self) -> Inspector:
        from .inspection import KerasInspector

        return KerasInspector(self.network, self._packed)

    def _packed(self, batch: Any) -> Any:
        """The inputs in the list or dict that the model was built with."""
        if isinstance(self._structure, dict):
            return batch if isinstance(batch, dict) else dict.fromkeys(self._structure, batch)
        values = [*batch.values()] if isinstance(batch, dict) else [batch]
        if isinstance(self._structure, list | tuple):
            return values
        return values[0] if len(self.inputs) == 1 else batch

    def recipe(self) -> Callable[[], Adapter]:
        from .files import packed

        return partial(_unpack, packed(self.network), self.loading)


def _unpack(network: Callable[[], Any], loading: Loading) -> Adapter:
    return Keras(network(), loading)
