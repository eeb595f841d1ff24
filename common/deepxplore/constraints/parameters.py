"""Constraints whose inputs all come from a few bounded parameters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array, Generator


@dataclass(frozen=True)
class Parameter:
    """One number that a transform takes.

    Attributes:
        neutral: The value that changes nothing. The limits need not include it.
        words: What values below and above that do, such as "darker" and "brighter".
        step: The least change that means something, or 0.
    """

    name: str
    low: float
    high: float
    neutral: float = 0.0
    unit: str = ""
    words: tuple[str, str] = ("lower", "higher")
    step: float = 0.0


class Side(NamedTuple):
    """One parameter on one side of its neutral value, from its mildest value to its limit."""

    column: int
    near: float
    far: float
    title: str


@dataclass(frozen=True)
class Transforms:
    """A search sets a strength from 0 (off) to 1 (the limit) for each side. Those give the amounts,
    one per parameter in its own unit, which a finding records.

    Attributes:
        apply: Given seeds and a row of amounts for each, the inputs, ready to save.
        lists_all: Whether a finding also records the parameters that are neutral.
    """

    parameters: Sequence[Parameter]
    apply: Callable[[Array, Array], Array]
    lists_all: bool = False

    @cached_property
    def neutral(self) -> Array:
        return np.array([p.neutral for p in self.parameters], float)

    @cached_property
    def sides(self) -> list[Side]:
        sides = []
        for column, p in enumerate(self.parameters):
            near = min(max(p.neutral, p.low), p.high)
            for sign, far, word in zip((-1, 1), (p.low, p.high), p.words, strict=True):
                if sign * (far - p.neutral) > 0:
                    title = f"{p.name} ({word})" if p.low < p.neutral < p.high else p.name
                    sides.append(Side(column, near, far, title))
        return sides

    def amounts(self, strengths: Array) -> Array:
        """From [inputs, sides] to [inputs, parameters], rounded as a person would write them."""
        amounts = np.tile(self.neutral, (len(strengths), 1))
        for side, strength in zip(self.sides, strengths.T, strict=True):
            p = self.parameters[side.column]
            values = side.near + strength * (side.far - side.near)
            step = p.step or 10.0 ** (np.floor(np.log10(abs(side.far - p.neutral))) - 3)
            values = np.clip((np.rint(values / step) * step).round(12), p.low, p.high)
            amounts[strength > 0, side.column] = values[strength > 0]
        return amounts

    def drawn(self, count: int, rng: Generator) -> Array:
        """Amounts at random: one or two conditions, each at any strength."""
        shape = count, len(self.sides)
        chosen = rng.random(shape).argsort(axis=1) < rng.integers(1, 3, (count, 1))
        return self.amounts(chosen * rng.random(shape))

    def within_limits(self, amounts: Array) -> Array:
        low, high = np.array([(p.low, p.high) for p in self.parameters]).T
        inside = (low <= amounts) & (amounts <= high)
        return np.asarray((inside | (amounts == self.neutral)).all(axis=1))

    def named(self, amounts: Array) -> dict[str, float]:
        """A finding's `transform`."""
        return {
            p.name: int(amount) if p.step == 1 else amount
            for p, amount in zip(self.parameters, amounts.tolist(), strict=True)
            if self.lists_all or amount != p.neutral
        }

    def listed(self, transform: Any) -> Array:
        """The amounts that `named` recorded, or NaN if it names other parameters."""
        names = {p.name for p in self.parameters}
        if not isinstance(transform, Mapping) or not transform.keys() <= names:
            return self.neutral * np.nan
        return np.array([transform.get(p.name, p.neutral) for p in self.parameters], float)
