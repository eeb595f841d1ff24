"""Constraints that are a function of the seed and a few numbers."""

import inspect
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ...core.arrays import Array
from ...core.errors import InputError, brief
from ...core.hashing import stable_hash
from ..base import Constraint
from ..parameters import Parameter, Transforms


@dataclass(eq=False)
class Transforming(Constraint):
    """Two files cannot tell whether one is a transform of the other, so `project` takes any input.
    The gate instead applies the recorded amounts again.
    """

    lists_all: ClassVar[bool] = False

    @abstractmethod
    def parameters(self) -> Sequence[Parameter]: ...

    @abstractmethod
    def transformed(self, seed: Array, amounts: dict[str, float]) -> Array:
        """One input, before it is clipped and rounded."""

    def geometry(self, size: Sequence[int], amounts: dict[str, float]) -> Array:
        """The affine map by which it moves a picture's content, so that boxes can follow."""
        return np.eye(3)

    def project(self, seeds: Array, inputs: Array) -> Array:
        return inputs

    def transforms(self) -> Transforms:
        return Transforms(self.parameters(), self._apply, self.lists_all)

    def _apply(self, seeds: Array, amounts: Array) -> Array:
        transforms, inputs = self.transforms(), np.empty_like(seeds)
        for row, seed in enumerate(seeds):
            inputs[row] = self.transformed(seed.copy(), transforms.named(amounts[row]))
        return self.finish(seeds, inputs)


@dataclass(eq=False, init=False)
class Transform(Transforming):
    """A function of one input and some numbers, searched like the built-in conditions.

    Args:
        function: Gets one input in the data's own units and each parameter by name, and returns
            the changed input. It must give the same result every time.
        bounds: By parameter, `(low, high)` or `(low, neutral, high)`. The neutral value changes
            nothing. By default it is the parameter's default value, or else the first of 0, 1 and
            `low` that lies within the bounds. Give whole numbers to `integers` by name.
    """

    name = "transform"
    lists_all = True

    def __init__(
        self,
        function: Callable[..., Any],
        bounds: Mapping[str, Sequence[float]],
        *,
        integers: Sequence[str] = (),
        epsilon: float | None = None,
    ) -> None:
        super().__init__(epsilon=epsilon)
        if not callable(function) or not isinstance(bounds, Mapping) or not bounds:
            raise InputError(
                'Give a function and its bounds, as in dx.Transform(f, {"g": (1, 2)}).'
            )
        self.function = function
        self._parameters = [self._parameter(n, bounds[n], n in integers) for n in bounds]
        # A run records these two, so that `resume` notices another function or other bounds.
        self.code = stable_hash(function)[:16]
        self.bounds_by_name = {p.name: (p.low, p.neutral, p.high) for p in self._parameters}

    def _parameter(self, name: str, bounds: Any, whole: bool) -> Parameter:
        with suppress(TypeError, ValueError):
            low, *neutral, high = map(float, bounds)
            if low < high and math.isfinite(high - low) and len(neutral) < 2:
                choices = (*neutral, self._default(name), 0.0, 1.0, low)
                inside = (x for x in choices if x is not None and low <= x <= high)
                return Parameter(name, low, high, next(inside), step=float(whole))
        raise InputError(f"The bounds of {name!r} must be like (0, 2.5), not {bounds!r}.")

    def _default(self, name: str) -> float | None:
        with suppress(KeyError, TypeError, ValueError):
            return float(inspect.signature(self.function).parameters[name].default)
        return None

    def parameters(self) -> list[Parameter]:
        return self._parameters

    def transformed(self, seed: Array, amounts: dict[str, float]) -> Array:
        call = f"The transform {getattr(self.function, '__name__', '')} with {amounts}"
        try:
            result = np.asarray(self.function(seed, **amounts), float)
        except Exception as error:
            raise InputError(f"{call} fails ({brief(error)}). Check it and its bounds.") from error
        if result.squeeze().shape != seed.squeeze().shape or not np.isfinite(result).all():
            raise InputError(
                f"{call} gives NaN, or the shape {result.shape} for an input of shape "
                f"{seed.shape}. It must return one changed input."
            )
        return result.reshape(seed.shape)
