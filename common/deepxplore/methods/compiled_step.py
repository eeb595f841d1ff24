"""A whole step of gradient ascent as one XLA program: all models, the sum and the move."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ..core.arrays import Array, Generator, power_of_two
from ..core.errors import brief, log
from ..models.adapters.keras.adapter import KerasModel
from ..models.adapters.keras.backend import tf
from ..models.adapters.keras.tensorflow import GraphFunction
from ..models.base import Objective, Slope
from .traced_array import TracedArray, tensor

_DRAWS = 2
_FEWEST_ROWS = 8


class Draws:
    """Stands in for the random generator, with uniform numbers that the host drew per row."""

    def __init__(self, uniform: Any) -> None:
        self._columns = iter(uniform[:, at] for at in range(uniform.shape[1]))

    def integers(self, high: int, size: int) -> Any:
        return (next(self._columns) * high).astype(int)


class CompiledStep:
    """Runs `advance(seeds, inputs, slopes, rng)` on the models' device.

    `slopes` gives each model's `Slope` at some inputs. `advance` returns nested arrays, each with
    a row per seed.
    """

    def __init__(self, advance: Callable[..., Any], models: Sequence[KerasModel]) -> None:
        self._advance = advance
        self._models = models
        self._most_rows = min(model.batch_size for model in models)
        self._nesting: Any = None
        self.functions: dict[int, GraphFunction] = {}

    def __call__(
        self, seeds: Array, inputs: Array, objectives: Sequence[Objective], rng: Generator
    ) -> Any:
        """The step's results, or None if it cannot run here.

        The host's step then takes over, since it can single out an input on which a model fails.
        """
        arrays = [seeds, inputs, rng.random((len(seeds), _DRAWS))]
        arrays += [array for objective in objectives for array in objective.arrays()]
        while True:
            try:
                parts = [
                    self._run([array[at : at + self._most_rows] for array in arrays], objectives)
                    for at in range(0, len(seeds), self._most_rows)
                ]
                break
            except Exception as error:
                if not isinstance(error, tf.errors.ResourceExhaustedError) or self._most_rows == 1:
                    log.info("The step cannot be compiled whole (%s).", brief(error))
                    return None
                self._most_rows = max(1, min(self._most_rows, power_of_two(len(seeds))) // 2)
        for model in self._models:
            model.calls += len(seeds)
        joined = [np.concatenate(own) for own in zip(*parts, strict=True)]
        return tf.nest.pack_sequence_as(self._nesting, joined)

    def _run(self, arrays: list[Array], objectives: Sequence[Objective]) -> list[Array]:
        # Each size is compiled anew, so there are few.
        rows = min(max(_FEWEST_ROWS, power_of_two(len(arrays[0]))), self._most_rows)
        if rows not in self.functions:
            self.functions[rows] = self._trace(arrays, objectives, rows)
        return self.functions[rows](arrays, rows)

    def _trace(
        self, arrays: list[Array], objectives: Sequence[Objective], rows: int
    ) -> GraphFunction:
        passes = [
            (model.gradient_function(arrays[0], objective).graph, len(objective.arrays()))
            for model, objective in zip(self._models, objectives, strict=True)
        ]

        def traced(values: Any, shape: Sequence[int]) -> Any:
            return TracedArray(tf.reshape(values, (rows, *shape)))

        def body(seeds: Any, inputs: Any, uniform: Any, *terms: Any) -> list[Any]:
            def slopes(rounded: Any) -> list[Slope]:
                results, unused = [], iter(terms)
                for model, (graph, count) in zip(self._models, passes, strict=True):
                    own = graph(tensor(rounded, np.float32), *islice(unused, count))
                    shapes = [(model.width,), rounded.shape[1:], own[2].shape[1:]]
                    results.append(Slope(*map(traced, own, shapes)))
                return results

            draws = Draws(TracedArray(uniform))
            results = self._advance(TracedArray(seeds), TracedArray(inputs), slopes, draws)
            self._nesting = tf.nest.map_structure(lambda _: None, results)
            return [tensor(result) for result in tf.nest.flatten(results)]

        return GraphFunction(body, arrays, self._models[0].device, rows=rows, compiled=True)
