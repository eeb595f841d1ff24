"""Runs a model on any number of inputs, so that a bad input or a lack of memory costs little."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, brief
from .memory import Memory
from .runner import Runner

# A layer's output, its gradient and a copy in the library's own layout, in float32.
_BYTES_PER_ACTIVATION = 12


class Batching:
    """`independent` says that an input's scores are the same, to float error, in any batch.

    Attributes:
        size: The largest batch. It shrinks when the model runs out of memory.
        calls: How many inputs the model has been run on.
        cost: A measure of the work in one pass. If the model is `costly`, saving a pass is worth
            some bookkeeping.
    """

    def __init__(self, name: str, runner: Runner, independent: bool) -> None:
        self.name, self.independent, self.device = name, independent, runner.engine.device
        self.size = max(self.device.most_rows, runner.adapter.most_rows)
        if runner.differentiable or runner.layers:
            fitting = self.device.activation_bytes / (_BYTES_PER_ACTIVATION * runner.values)
            self.size = min(self.size, 2 ** int(math.log2(max(fitting, 2))))
        self.calls, self.last_error = 0, ""
        self.cost, self.costly, self.memory = runner.values, runner.costly, Memory()
        self._memory_errors = runner.engine.memory_errors

    def run(
        self,
        function: Callable[..., Sequence[Array]],
        arguments: Sequence[Array],
        shapes: Sequence[tuple[int, ...]],
        *,
        alone: bool = False,
    ) -> list[Array]:
        """The results of `function`, which have these `shapes` per input.

        A batch that fails is halved, until only the inputs at fault are left. Those get NaN.
        """
        arguments = [np.asarray(argument) for argument in arguments]
        count = len(arguments[0])
        results = [np.empty((count, *shape), np.float32) for shape in shapes]
        self.calls += count

        def run(start: int, stop: int) -> None:
            try:
                values = function(*(argument[start:stop] for argument in arguments))
                for result, value in zip(results, values, strict=True):
                    result[start:stop] = value
                return
            except InputError:
                raise
            except self._memory_errors as error:
                if stop - start == 1:
                    raise InputError(
                        f"Model {self.name} runs out of memory on a single input. Free some "
                        "memory, or use a smaller model."
                    ) from error
                self.size = min(self.size, (stop - start) // 2)
            except Exception as error:
                if stop - start == 1:
                    self.last_error = brief(error)
                    for result in results:
                        result[start] = np.nan
                    return
            run(start, (start + stop) // 2)
            run((start + stop) // 2, stop)

        start = 0
        while start < count:
            stop = min(count, start + (1 if alone and not self.independent else self.size))
            run(start, stop)
            start = stop

        return results
