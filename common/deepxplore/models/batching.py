"""Runs a model on any number of inputs, so that a bad input or a lack of memory costs little."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, brief


class Batched(Protocol):
    name: str
    batch_size: int
    calls: int
    last_error: str
    _input_type: Any
    _memory_errors: tuple[type[BaseException], ...]


def in_batches(
    model: Batched,
    function: Callable[..., Sequence[Array]],
    arguments: Sequence[Array],
    shapes: Sequence[tuple[int, ...]],
    size: int | None = None,
) -> list[Array]:
    """The results of `function`, which have these `shapes` per input.

    A batch that fails is halved, until only the inputs at fault are left. Those get NaN.
    """
    arguments = [np.asarray(arguments[0], model._input_type), *arguments[1:]]
    count = len(arguments[0])
    results = [np.empty((count, *shape), np.float32) for shape in shapes]
    model.calls += count

    def run(start: int, stop: int) -> None:
        try:
            values = function(*(argument[start:stop] for argument in arguments))
            for result, value in zip(results, values, strict=True):
                result[start:stop] = value
            return
        except InputError:
            raise
        except model._memory_errors as error:
            if stop - start == 1:
                raise InputError(
                    f"Model {model.name} runs out of memory on a single input. Free some memory, "
                    "or use a smaller model."
                ) from error
            model.batch_size = min(model.batch_size, (stop - start) // 2)
        except Exception as error:
            if stop - start == 1:
                model.last_error = brief(error)
                for result in results:
                    result[start] = np.nan
                return
        run(start, (start + stop) // 2)
        run((start + stop) // 2, stop)

    start = 0
    while start < count:
        stop = min(count, start + (size or model.batch_size))
        run(start, stop)
        start = stop
    return results
