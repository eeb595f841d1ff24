"""Several inputs, each under a constraint of its own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, Generator, any_in_row, dot, flat, per_row, unit_rms
from ..core.errors import InputError
from ..core.parts import HOLDS_PARTS
from ..spaces import Space
from .base import Constraint, Line, Move, Passes
from .parameters import Transforms


@dataclass(eq=False)
class PerInput(Constraint):
    """Each of several inputs keeps to its own constraint.

    Attributes:
        parts: A constraint by input name, or None to hold that input fixed. `explore` gives the
            inputs that are left out their default.
    """

    parts: Mapping[str, Constraint | None] = field(metadata=HOLDS_PARTS)
    name = "per-input"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.parts, Mapping) or not all(
            isinstance(own, Constraint | None) for own in self.parts.values()
        ):
            raise InputError(
                'PerInput takes a dict like {"image": dx.Occlusion(), "age": None}, not '
                f"{self.parts!r}."
            )
        if self.epsilon is not None:
            raise InputError("Inputs differ in their units. Give epsilon to each one's constraint.")

    def bind(self, space: Space) -> Self:
        if not space.parts:
            raise InputError(
                "PerInput needs seeds with several inputs, such as a dict of arrays. For the "
                "columns of a table, use dx.Features or fixed=."
            )
        if self.parts.keys() != space.parts.keys():
            raise InputError(
                f"PerInput names {', '.join(map(str, self.parts))}, but the seeds have the inputs "
                f"{', '.join(space.parts)}. Use those names."
            )
        parts = {name: self._bound(name, part) for name, part in space.parts.items()}
        if not any(parts.values()):
            raise InputError(f"All inputs ({', '.join(parts)}) are fixed. Let at least one change.")
        bound = replace(self, parts=parts)
        bound.space = Space.of_parts(
            {name: own.space if own else space.parts[name] for name, own in parts.items()}
        )
        return bound

    def _bound(self, name: str, space: Space) -> Constraint | None:
        try:
            return (own := self.parts[name]) and own.bind(space)
        except InputError as error:
            raise InputError(f"Input {name!r}: {error}") from error

    @property
    def _free(self) -> dict[str, Constraint]:
        return {name: own for name, own in self.parts.items() if own}

    @property
    def reversible(self) -> bool:  # type: ignore[override]
        return all(own.reversible for own in self._free.values())

    @property
    def usual_step(self) -> float:
        return max(own.usual_step for own in self._free.values())

    def _views(self, name: str, *batches: Array) -> list[Array]:
        return [self.space.part(name, batch) for batch in batches]

    def _with(self, rows: Array, changed: Mapping[str, Array]) -> Array:
        rows = rows.astype(self.space.dtype)
        for name, values in changed.items():
            rows[:, self.space.spans[name]] = flat(values)
        return rows

    def _each(self, call: Callable[..., Array], seeds: Array, *others: Array) -> Array:
        """The seeds, with `call(constraint, seeds, *others)` for each input that may change."""
        free = self._free.items()
        return self._with(seeds, {n: call(own, *self._views(n, seeds, *others)) for n, own in free})

    def project(self, seeds: Array, inputs: Array) -> Array:
        return self._each(lambda own, *views: own.project(*views), seeds, inputs)

    def bounds(self, seeds: Array) -> tuple[Array, Array]:
        ends = {name: own.bounds(*self._views(name, seeds)) for name, own in self._free.items()}
        low, high = (self._with(seeds, {n: pair[at] for n, pair in ends.items()}) for at in (0, 1))
        return low, high

    def limit(self, seeds: Array, inputs: Array) -> Array:
        return self._each(lambda own, *views: own.limit(*views), seeds, inputs)

    def snap(self, seeds: Array, inputs: Array) -> Array:
        return self._each(lambda own, s, i: _storable(own.space, s, own.snap(s, i)), seeds, inputs)

    def finish(self, seeds: Array, inputs: Array) -> Array:
        return self._each(
            lambda own, s, i: _storable(own.space, s, own.finish(s, i)), seeds, inputs
        )

    def allows(self, seeds: Array, inputs: Array) -> Array:
        allowed = np.ones(len(seeds), bool)
        for name, own in self.parts.items():
            before, after = self._views(name, seeds, inputs)
            allowed &= own.allows(before, after) if own else ~any_in_row(before != after)
        return allowed

    def line(self) -> Line | None:
        (name, own), *others = self._free.items()
        if others or not (line := own.line()):
            return None

        def at(seeds: Array, steps: Array) -> Array:
            return self._with(seeds, {name: line.at(self.space.part(name, seeds), steps)})

        return Line(line.length, at)

    def transforms(self) -> Transforms | None:
        """Several pictures get the same amounts, as from cameras side by side."""
        each = {
            name: transforms for name, own in self._free.items() if (transforms := own.transforms())
        }
        if not each:
            return None
        first = next(iter(each.values()))
        if len(each) < len(self._free) or any(
            k.parameters != first.parameters for k in each.values()
        ):
            raise InputError(
                f"Input {next(iter(each))!r} has a transform, so the other inputs need the same "
                "one with the same limits, or must be held fixed."
            )

        def apply(seeds: Array, amounts: Array) -> Array:
            changed = {n: own.apply(self.space.part(n, seeds), amounts) for n, own in each.items()}
            return self.finish(seeds, self._with(seeds, changed))

        return replace(first, apply=apply)

    def step(
        self, seeds: Array, inputs: Array, gradient: Array, size: float, rng: Generator
    ) -> Array:
        """Each input takes a full step in its own unit, so that none drowns the others."""
        length = np.sqrt(dot(gradient, gradient) / self.space.size)

        def step(own: Constraint, seeds: Array, inputs: Array, gradient: Array) -> Array:
            direction = unit_rms(gradient) * per_row(length.astype(gradient.dtype), gradient)
            return own.step(seeds, inputs, direction, size * own.usual_step / self.usual_step, rng)

        return self._each(step, seeds, inputs, gradient)

    def corner(self, seeds: Array, inputs: Array, gradient: Array) -> Array:
        return self._each(lambda own, *views: own.corner(*views), seeds, inputs, gradient)

    def reach(
        self, seeds: Array, inputs: Array, gradient: Array, gain: Array, pace: Array, rng: Generator
    ) -> Move:
        """Each input gives a share of the gain, in proportion to what it could give."""

        def reach(name: str, gain: Array) -> Move:
            before, now, slope = self._views(name, seeds, inputs, gradient)
            return self._free[name].reach(before, now, slope, gain, pace, rng)

        moves = {name: reach(name, gain) for name in self._free}
        available = {name: np.maximum(move.available, 0) for name, move in moves.items()}
        total = np.sum([*available.values()], axis=0)
        if len(moves) > 1:
            moves = {n: reach(n, gain * available[n] / np.maximum(total, 1e-30)) for n in moves}
        return Move(self._with(seeds, {name: move.inputs for name, move in moves.items()}), total)

    def draw(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        return self._each(lambda own, s, i: own.draw(s, i, rng), seeds, inputs)

    def mutate(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        """One input at a time, so that a climb can keep what it gained in the others."""
        chosen, mutated = rng.integers(len(self._free), size=len(seeds)), inputs.copy()
        for at, (name, own) in enumerate(self._free.items()):
            if (rows := chosen == at).any():
                before, now = self._views(name, seeds[rows], inputs[rows])
                mutated[rows, self.space.spans[name]] = flat(own.mutate(before, now, rng))
        return mutated

    def shrink(self, seeds: Array, inputs: Array, passes: Passes) -> Array:
        """Restore every input that a finding can do without; then shrink the rest in turn."""
        best, spans = inputs.copy(), self.space.spans

        def changed(name: str) -> Array:
            return np.flatnonzero(any_in_row(best[:, spans[name]] != seeds[:, spans[name]]))

        def passes_with(name: str, rows: Array, some: Array, values: Array) -> Array:
            return passes(rows[some], self._with(best[rows[some]], {name: values}))

        for name in self._free if len(self._free) > 1 else ():
            rows = changed(name)
            rows = rows[passes(rows, self._with(best[rows], {name: seeds[rows, spans[name]]}))]
            best[rows, spans[name]] = seeds[rows, spans[name]]
        for name, own in self._free.items():
            if len(rows := changed(name)):
                before, now = self._views(name, seeds[rows], best[rows])
                smaller = own.shrink(before, now, partial(passes_with, name, rows))
                best[rows, spans[name]] = flat(smaller)
        return self.finish(seeds, best)


def _storable(space: Space, seeds: Array, inputs: Array) -> Array:
    """Values that the input's own type holds, rounded towards the seed to stay in bounds."""
    dtype: Any = np.dtype(space.given[0] if space.given else space.dtype)
    if dtype == inputs.dtype:
        return inputs
    if dtype.kind != "f":
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return np.clip(seeds + np.trunc(inputs - seeds), float(least), float(most))
    rounded = inputs.astype(dtype)
    too_far = np.abs(rounded - seeds) > np.abs(inputs - seeds)
    return np.where(too_far, np.nextafter(rounded, seeds.astype(dtype)), rounded)
