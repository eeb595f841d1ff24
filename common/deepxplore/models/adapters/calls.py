"""One call of a model, operation by operation, in the same terms for every framework."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ...core.arrays import Array
from .nested import mapped

Kind = Literal["elementwise", "activation", "dense", "convolution", "max", "mean", "other"]
"""`elementwise` is affine, and each result reads at most one value of each argument, as in a
reshape, a sum or a batch normalisation. `activation` is ReLU or one of its kin."""


@dataclass(frozen=True)
class Window:
    """Of a convolution or a pooling. A `size` of None divides the input evenly among the outputs.

    `padding` is what comes before the input on each axis, or None for "same".
    """

    channels_first: bool
    size: Sequence[int] | None = None
    strides: Sequence[int] | int = 1
    padding: Sequence[int] | int | None = 0
    dilation: Sequence[int] | int = 1


@dataclass
class Call:
    """Attributes:
    sources: For each argument, the number of the call that gave it, or None if none did.
    again: Runs it on other arrays of the same shapes.
    kernel: [..., inputs of a group, outputs].
    """

    layer: str
    what: str
    kind: Kind = "other"
    sources: Sequence[int | None] = ()
    again: Callable[..., Array] = np.asarray
    window: Window | None = None
    kernel: Array | None = None
    bias: Array | None = None
    output: Array = field(default_factory=lambda: np.zeros(0))


class Recorder:
    """Numbers the calls, and knows which gave each tensor. The first stands for the input."""

    def __init__(self, to_numpy: Callable[[Any], Any], wanted: Collection[int] | None) -> None:
        self.calls: list[Call] = []
        self._to_numpy, self._wanted = to_numpy, wanted
        self._givers: dict[int, tuple[int, Any]] = {}  # The tensor is kept, so its id stays taken.

    def giver(self, tensor: Any) -> int | None:
        return self._givers.get(id(tensor), (None,))[0]

    def add(self, call: Call, result: Any) -> None:
        if self._wanted is None or len(self.calls) in self._wanted:
            call.output = np.array(self._to_numpy(result), np.float32)
        self._givers[id(result)] = len(self.calls), result
        self.calls.append(call)


def replaced(arguments: Any, tensors: Sequence[Any], others: Sequence[Any]) -> Any:
    """Nested arguments, with `others` in the places of `tensors`, in the order of `leaves`."""
    waiting, ids = iter(others), {*map(id, tensors)}
    return mapped(lambda leaf: next(waiting) if id(leaf) in ids else leaf, arguments)
