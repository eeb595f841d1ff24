"""The ability to measure neurons: from layers' outputs to one row of values per input."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from .adapters.engines.base import Engine
from .batching import Batching
from .outputs import Head, joined_scores
from .piecewise import PREACTIVATION, Piecewise
from .runner import Runner


class Neurons:
    def __init__(
        self,
        runner: Runner,
        heads: Sequence[Head],
        batching: Batching,
        scores: Callable[..., Array],
    ) -> None:
        self._runner, self._heads, self._batching, self._scores = runner, heads, batching, scores

    def __bool__(self) -> bool:
        return bool(self._runner.layers)

    def layers(self, granularity: str = "channel") -> dict[str, int]:
        """The number of neurons in each measured layer, in order."""
        if granularity == PREACTIVATION:
            return self.piecewise().sizes
        shapes = self._runner.layers
        return {path: neuron_count(shape, granularity) for path, shape in shapes.items()}

    def skipped(self, granularity: str = "channel") -> dict[str, str]:
        """Why each layer that is not measured is not."""
        return self.piecewise().skipped if granularity == PREACTIVATION else self._runner.skipped

    def convolutions(self) -> dict[str, tuple[int, ...]]:
        """The output shape of each measured convolution, channels last."""
        shapes = self._runner.layers
        return {path: shapes[path] for path in shapes if path in self._runner.convolutions}

    def piecewise(self) -> Piecewise:
        """The neurons before their activations, as far as the model is piecewise linear."""
        return self._piecewise

    @cached_property
    def _piecewise(self) -> Piecewise:
        runner, name = self._runner, self._batching.name
        if len(runner.feeds) > 1:
            raise InputError(f"Model {name} has several inputs. Give a model with one.")
        return Piecewise(name, runner.adapter.inspector(), runner.arranged, runner.sample)

    def measure(
        self, inputs: Array, granularity: str = "channel", scaled: bool = False
    ) -> tuple[Array, Array]:
        """Scores, and neuron values [inputs, neurons] in the order of `layers`."""
        runner, count = self._runner, sum(self.layers(granularity).values())
        if granularity == PREACTIVATION:
            [sums] = self._batching.run(
                lambda x: [self._piecewise.measure(x)], [inputs], [(count,)]
            )
            return self._scores(inputs), sums
        if not count:
            return self._scores(inputs), np.empty((len(inputs), 0), np.float32)

        def body(*batches: Any) -> list[Any]:
            outputs, layers = runner.run(batches, with_layers=True)
            neurons = neuron_values(runner.engine, layers, granularity, scaled)
            return [joined_scores(runner.engine.ops, self._heads, outputs), neurons]

        def measure(batch: Array) -> list[Array]:
            key = ("measure", *self._heads, granularity, scaled)
            return runner.call(key, body, runner.host_step(batch), self._batching.size)

        shapes = [(sum(head.width for head in self._heads),), (count,)]
        scores, values = self._batching.run(measure, [inputs], shapes)
        return scores, values


def neuron_count(shape: tuple[int, ...], granularity: str) -> int:
    return math.prod(shape[-1:] if granularity == "channel" else shape)


def neuron_values(engine: Engine, layers: Iterable[Any], granularity: str, scaled: bool) -> Any:
    """All neurons side by side: [inputs, neurons].

    With `scaled`, each layer's whole output is first mapped to [0, 1] per input. A constant
    layer becomes 0.
    """
    ops, columns = engine.ops, []
    for output in layers:
        shape = tuple(output.shape[1:])
        size, count = math.prod(shape), neuron_count(shape, granularity)
        values = ops.reshape(engine.cast(output, np.float32), (-1, size))
        if scaled:
            values = values - ops.min(values, axis=1, keepdims=True)
            span = ops.max(values, axis=1, keepdims=True)
        if count < size:
            values = engine.channel_means(values, count)
        columns.append(values / ops.where(span > 0, span, 1.0) if scaled else values)
    return ops.concatenate(columns, axis=1)
