"""What a neuron is: from layers' outputs to one row of values per input."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from .adapters.engines.base import Engine


def neuron_count(shape: tuple[int, ...], granularity: str) -> int:
    return math.prod(shape[-1:] if granularity == "channel" else shape)


def neuron_values(engine: Engine, layers: Iterable[Any], granularity: str, scaled: bool) -> Any:
    """All neurons side by side: [inputs, neurons].

    With `scaled`, each layer's whole output is first mapped to [0, 1] per input. A constant
    layer becomes 0.
    """
    ops, columns = engine.ops, []
    for output in layers:
        size, count = (
            neuron_count(tuple(output.shape[1:]), own) for own in ("position", granularity)
        )
        values = ops.reshape(engine.cast(output, np.float32), (-1, size))
        if scaled:
            values = values - ops.min(values, axis=1, keepdims=True)
            span = ops.max(values, axis=1, keepdims=True)
        if count < size:
            values = engine.channel_means(values, count)
        columns.append(values / ops.where(span > 0, span, 1.0) if scaled else values)
    return ops.concatenate(columns, axis=1)
