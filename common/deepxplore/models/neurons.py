"""The ability to measure neurons: from layers' outputs to one row of values per input."""

import math
from collections.abc import Callable, Hashable, Sequence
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

PEAK = "peak"
"""A granularity with one neuron per layer: its largest value."""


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
            def reduce(output: Any) -> Any:
                views = [neuron_values(runner.engine, granularity, s, output) for s in scalings]
                views = [view[:, None] for view in views]
                return ops.concatenate(views, axis=1) if len(views) > 1 else views[0]

            outputs, layers = runner.run(batches, reduce)
            return [joined_scores(ops, self._heads, outputs), ops.concatenate(layers, axis=2)]

        def measure(batch: Array) -> list[Array]:
            key = ("measure", *self._heads, granularity, *scalings)
            return runner.call(key, body, runner.host_step(batch), batching.size)

        def compute(rows: Array) -> dict[Hashable, Array]:
            shapes = [(sum(head.width for head in self._heads),), (len(scalings), count)]
            return dict(zip(names, batching.run(measure, [rows], shapes), strict=True))

        ops, batching = runner.engine.ops, self._batching
        # A search may want both scalings, and the second costs far less than another pass.
        scalings = (False, True) if batching.costly and granularity == "channel" else (scaled,)
        names = ["scores" if batching.independent else "batch scores", (granularity, *scalings)]
        if granularity == "position":  # Too many to keep.
            scores, values = compute(inputs).values()
        else:
            scores, values = batching.memory.recall(names, inputs, compute)
        return scores, values[:, scalings.index(scaled)]


def neuron_count(shape: tuple[int, ...], granularity: str) -> int:
    return math.prod({"channel": shape[-1:], PEAK: ()}.get(granularity, shape))


def neuron_values(engine: Engine, granularity: str, scaled: bool, output: Any) -> Any:
    """One layer's neurons: [inputs, neurons].

    With `scaled`, its whole output is first mapped to [0, 1] per input. A constant layer becomes 0.
    """
    ops, shape = engine.ops, tuple(output.shape[1:])
    size, count = math.prod(shape), neuron_count(shape, granularity)
    if granularity == PEAK:
        return engine.cast(engine.peaks(ops.reshape(output, (-1, size))), np.float32)
    values = ops.reshape(engine.cast(output, np.float32), (-1, size))
    if scaled:
        values = values - ops.min(values, axis=1, keepdims=True)
        span = ops.max(values, axis=1, keepdims=True)
    if count < size:
        values = engine.channel_means(values, count)
    return values / ops.where(span > 0, span, 1.0) if scaled else values
