"""The ability to differentiate an objective with respect to the raw inputs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from .batching import Batching
from .neurons import neuron_values
from .objective import Objective, Slope
from .outputs import Head, joined_scores
from .runner import Runner


class Gradients:
    """`smooth` says that a change of much less than a level reaches the float32 outputs."""

    def __init__(self, runner: Runner, heads: Sequence[Head], batching: Batching) -> None:
        self._runner, self._heads, self._batching = runner, heads, batching
        self._rough = runner.costly and runner.engine.has_bfloat16
        rounds = any(feed.spec.on_host or feed.integers for feed in runner.feeds)
        self.smooth = batching.independent and not rounds

    def __bool__(self) -> bool:
        return self._runner.differentiable

    def require(self) -> None:
        if not self:
            raise InputError(
                f"Model {self._batching.name} gives no gradients. Use --method guided, which "
                "needs none."
            )

    def of(self, inputs: Array, objective: Objective) -> Slope:
        """The scores, and the objective's gradient."""
        self.require()
        neurons = 0 if objective.neurons is None else objective.neurons.shape[1]
        shapes = [(sum(head.width for head in self._heads),), inputs.shape[1:], (neurons,)]
        function = partial(self._of_batch, objective.link, objective.granularity)
        return Slope(*self._batching.run(function, [inputs, *objective.arrays()], shapes))

    def steer(self, inputs: Array, objective: Objective) -> tuple[Slope, bool]:
        """Like `of`, but perhaps in bfloat16. Also says whether the scores are exact."""
        if self._rough:
            with self._runner.engine.in_bfloat16():
                slope = self.of(inputs, objective)
            if np.isfinite(slope.scores).all():
                return slope, False
            self._rough = False  # Only a failure in float32 counts against the model.
        return self.of(inputs, objective), self._batching.independent

    def _of_batch(self, link: str, granularity: str, batch: Array, *terms: Array) -> list[Array]:
        runner, heads = self._runner, self._heads
        engine, ops, count = runner.engine, runner.engine.ops, len(runner.feeds)

        def total(weights: Any, neuron_term: Sequence[Any], *batches: Any) -> list[Any]:
            reduce = partial(neuron_values, engine, granularity, False) if neuron_term else None
            outputs, layers = runner.run(batches, reduce)
            scores = joined_scores(ops, heads, outputs)
            linked = scores if link == "identity" else getattr(ops, link)(scores)
            value = ops.sum(weights * linked)
            if not neuron_term:
                return [value, scores, scores[:, :0]]
            neurons, strengths, goals = neuron_term
            chosen = ops.gather(ops.concatenate(layers, axis=1), neurons)
            value += ops.sum(ops.where(chosen <= goals, strengths, -strengths) * chosen)
            return [value, scores, chosen]

        def body(*tensors: Any) -> Sequence[Any]:
            weights, *neuron_term = tensors[count:]
            return engine.gradient(partial(total, weights, neuron_term), tensors[:count])

        key, arrays = ("gradient", *heads, link, granularity), [*runner.host_step(batch), *terms]
        *gradients, scores, chosen = runner.call(key, body, arrays, self._batching.size, True)
        return [scores, runner.pull_back(batch, gradients), chosen]
