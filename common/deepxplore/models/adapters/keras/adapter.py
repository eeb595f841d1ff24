"""Runs a Keras model in inference mode, and never changes it."""

import hashlib
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..base import Adapter, Loading, Pass, only


class Keras(Adapter):
    def __init__(self, source: Any, loading: Loading) -> None:
        from .backend import Engine, keras
        from .files import load
        from .layers import scales_before_first_weights, walk

        network, self.loss = load(source, loading) if isinstance(source, Path) else (source, "")
        super().__init__(network, replace(loading, name=loading.name or network.name))
        self.network, self.engine = network, Engine()
        loss = getattr(network, "loss", None)
        self.loss = self.loss or str(getattr(loss, "__name__", getattr(loss, "name", loss or "")))
        if getattr(network, "inputs", None):
            inputs = keras.tree.flatten(network.inputs)
            self.input_shape = tuple(only(inputs, "input", self.name).shape[1:])
        layers = list(walk(network).values())
        self.batch_independent = not any(
            "float16" in own.compute_dtype for own in (network, *layers)
        )
        self.rescales = scales_before_first_weights(layers)

    @staticmethod
    def recognises(source: Any) -> bool:
        """It takes any file, since Keras models go by many suffixes."""
        if isinstance(source, Path):
            return not source.is_dir()
        return "keras" in sys.modules and isinstance(source, sys.modules["keras"].layers.Layer)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for weight in self.network.weights:
            digest.update(repr(tuple(weight.shape)).encode())
            digest.update(np.ascontiguousarray(weight.numpy()).view(np.uint8).data)
        return digest.hexdigest()

    def build(self, example: Callable[[], Any]) -> None:
        if not self.network.built:  # Weights made during tracing would belong to the trace.
            self.network(example(), training=False)

    def run(self, batch: Any) -> Pass:
        from .taps import tapped_call

        return tapped_call(self.network, batch, self.name, self.loading.exclude_layers)

    def recipe(self) -> Callable[[], Adapter]:
        from .shipping import packed

        return partial(_unpack, packed(self.network), self.loading)


def _unpack(network: Callable[[], Any], loading: Loading) -> Adapter:
    return Keras(network(), loading)
