"""Builds a model from its spec. Nothing is guessed here, and nothing changes afterwards."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

import numpy as np

from ..core.arrays import Array
from ..core.devices import Device
from ..spaces import Space
from .adapters.base import Adapter
from .base import Model
from .batching import Batching
from .gradients import Gradients
from .inspection import Inspection
from .loading import Loaded
from .neurons import Neurons
from .outputs import joined_scores
from .runner import connect
from .spec import ModelSpec
from .training import Training


class BuiltModel(Model):
    """`sample` is a few seeds, on which the first pass shows the model's layers."""

    def __init__(self, loaded: Loaded, spec: ModelSpec, space: Space, sample: Array) -> None:
        super().__init__(loaded.name)
        runner = self._runner = connect(loaded, spec.feeds, space, sample)
        self.loaded, self.spec = loaded, spec
        self.class_names = spec.heads[0].classes or loaded.class_names
        self.width = sum(head.width for head in spec.heads)
        self.network, self.estimator = loaded.adapter.network, loaded.adapter.estimator
        self.batching = Batching(self.name, runner, spec.batch_independent)
        self.gradients = Gradients(runner, spec.heads, self.batching)
        self.neurons = Neurons(runner, spec.heads, self.batching, self.scores)
        self.inspection = Inspection(runner, spec.heads)
        self.training = Training(runner, spec.heads)

    def scores(self, inputs: Array, *, alone: bool = False) -> Array:
        return self._result("scores", inputs, alone)

    def values(self, inputs: Array) -> Array:
        return self._result("values", inputs, alone=True)

    def _result(self, name: str, inputs: Array, alone: bool) -> Array:
        batching, heads = self.batching, self.spec.heads
        remembers = batching.memory.on and (alone or batching.independent)
        readings = {"scores": heads}
        if remembers or name == "values":  # One pass gives both.
            raw = (replace(h, kind="regression", probabilities=False, columns=()) for h in heads)
            readings["values"] = tuple(raw)

        def run(batch: Array) -> list[Array]:
            outputs = self._runner.outputs(batch, batching.size)
            return [joined_scores(np, heads, outputs) for heads in readings.values()]

        def compute(rows: Array) -> dict[Hashable, Array]:
            shapes = [(sum(head.width for head in heads),) for heads in readings.values()]
            return dict(zip(readings, batching.run(run, [rows], shapes, alone=alone), strict=True))

        if remembers:
            return batching.memory.recall([name], inputs, compute)[0]
        return compute(inputs)[name]

    def fingerprint(self) -> str:
        return self.spec.hash


def recipe(model: Model, space: Space, sample: Array) -> Callable[[str | Device], Model]:
    """A function that can be pickled, and builds this model on a machine without our files."""
    loaded = model.loaded
    without_adapter = partial(Loaded, name=loaded.name, preprocess=loaded.preprocess)
    return partial(_rebuild, loaded.adapter.recipe(), without_adapter, model.spec, space, sample)


def _rebuild(
    adapter: Callable[[], Adapter],
    load: Callable[[Adapter], Loaded],
    spec: ModelSpec,
    space: Space,
    sample: Array,
    device: str | Device,
) -> Model:
    loaded = load(adapter())
    loaded.adapter.place(device)
    return BuiltModel(loaded, spec, space, sample)
