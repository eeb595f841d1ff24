"""Several inputs, with a constraint for each."""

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
            isinstance(part, Constraint | None) for part in self.parts.values()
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
        parts: dict[str, Constraint | None] = dict.fromkeys(space.parts)
        for name, constraint in self._free.items():
            try:
                parts[name] = constraint.bind(space.parts[name])
            except InputError as error:
                raise InputError(f"Input {name!r}: {error}") from error
        bound = replace(self, parts=parts)
        narrowed = {name: constraint.space for name, constraint in bound._free.items()}
        bound.space = Space.of_parts({**space.parts, **narrowed})
        return bound

    @property
    def _free(self) -> dict[str, Constraint]:
        return {name: part for name, part in self.parts.items() if part}

    @property
    def reversible(self) -> bool:  # type: ignore[override]
        return all(part.reversible for part in self._free.values())

    @property
    def holds_all_fixed(self) -> bool:
        return not self._free

    @property
    def usual_step(self) -> float:
        return max((part.usual_step for part in self._free.values()), default=1.0)

    def _views(self, name: str, *batches: Array) -> list[Array]:
        return [self.space.part(name, batch) for batch in batches]

    def _with(self, rows: Array, changed: Mapping[str, Array]) -> Array:
        rows = rows.astype(self.space.dtype)
        for name, values in changed.items():
            rows[:, self.space.spans[name]] = flat(values)
        return rows

    def _each(self, call: Callable[..., Array], seeds: Array, *others: Array) -> Array:
        """The seeds, with `call(constraint, seeds, *others)` for each input that may change."""
        changed = {n: call(part, *self._views(n, seeds, *others)) for n, part in self._free.items()}
        return self._with(seeds, changed)

    def project(self, seeds: Array, inputs: Array) -> Array:
        return self._each(lambda part, *views: part.project(*views), seeds, inputs)

    def bounds(self, seeds: Array) -> tuple[Array, Array]:
        ends = {name: part.bounds(*self._views(name, seeds)) for name, part in self._free.items()}
        low, high = (self._with(seeds, {n: pair[at] for n, pair in ends.items()}) for at in (0, 1))
        return low, high

    def limit(self, seeds: Array, inputs: Array) -> Array:
        return self._each(lambda part, *views: part.limit(*views), seeds, inputs)

    def snap(self, seeds: Array, inputs: Array) -> Array:
        return self._each(lambda part, s, i: _storable(part, s, part.snap(s, i)), seeds, inputs)

    def finish(self, seeds: Array, inputs: Array) -> Array:
        return self._each(lambda part, s, i: _storable(part, s, part.finish(s, i)), seeds, inputs)

    def allows(self, seeds: Array, inputs: Array) -> Array:
        allowed = np.ones(len(seeds), bool)
        for name, part in self.parts.items():
            before, after = self._views(name, seeds, inputs)
            allowed &= part.allows(before, after) if part else ~any_in_row(before != after)
        return allowed

    def line(self) -> Line | None:
        if len(self._free) != 1:
            return None
        [(name, part)] = self._free.items()
        if not (line := part.line()):
            return None

        def at(seeds: Array, steps: Array) -> Array:
            return self._with(seeds, {name: line.at(self.space.part(name, seeds), steps)})

        return Line(line.length, at)

    def transforms(self) -> Transforms | None:
        """Several pictures get the same amounts, as from cameras side by side."""
        each = {name: found for name, part in self._free.items() if (found := part.transforms())}
        if not each:
            return None
        first = next(iter(each.values()))
        alike = [other for other in each.values() if other.parameters == first.parameters]
        if len(alike) < len(self._free):
            raise InputError(
                f"Input {next(iter(each))!r} has a transform, so the other inputs need the same "
                "one with the same limits, or must be held fixed."
            )

        def apply(seeds: Array, amounts: Array) -> Array:
            changed = {n: t.apply(self.space.part(n, seeds), amounts) for n, t in each.items()}
            return self.finish(seeds, self._with(seeds, changed))

        return replace(first, apply=apply)

    def step(
        self, seeds: Array, inputs: Array, gradient: Array, size: float, rng: Generator
    ) -> Array:
        """Each input's gradient is normalised alone, so that the steepest does not dominate."""
        length = np.sqrt(dot(gradient, gradient) / self.space.size)

        def step(part: Constraint, seeds: Array, inputs: Array, gradient: Array) -> Array:
            direction = unit_rms(gradient) * per_row(length.astype(gradient.dtype), gradient)
            scaled = size * part.usual_step / self.usual_step
            return part.step(seeds, inputs, direction, scaled, rng)

        return self._each(step, seeds, inputs, gradient)

    def corner(self, seeds: Array, inputs: Array, gradient: Array) -> Array:
        return self._each(lambda part, *views: part.corner(*views), seeds, inputs, gradient)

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
        return self._each(lambda part, s, i: part.draw(s, i, rng), seeds, inputs)

    def mutate(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        """One input at a time, so that a climb can keep what it gained in the others."""
        chosen, mutated = rng.integers(len(self._free) or 1, size=len(seeds)), inputs.copy()
        for at, (name, part) in enumerate(self._free.items()):
            if (rows := chosen == at).any():
                before, now = self._views(name, seeds[rows], inputs[rows])
                mutated[rows, self.space.spans[name]] = flat(part.mutate(before, now, rng))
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
        for name, part in self._free.items():
            if len(rows := changed(name)):
                before, now = self._views(name, seeds[rows], best[rows])
                smaller = part.shrink(before, now, partial(passes_with, name, rows))
                best[rows, spans[name]] = flat(smaller)
        return self.finish(seeds, best)


def _storable(part: Constraint, seeds: Array, inputs: Array) -> Array:
    """Values that the input's type can hold, rounded towards the seed to stay in bounds."""
    dtype: Any = np.dtype(part.space.given[0] if part.space.given else part.space.dtype)
    if dtype == inputs.dtype:
        return inputs
    if dtype.kind != "f":
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return np.clip(seeds + np.trunc(inputs - seeds), float(least), float(most))
    rounded = inputs.astype(dtype)
    too_far = np.abs(rounded - seeds) > np.abs(inputs - seeds)
    return np.where(too_far, np.nextafter(rounded, seeds.astype(dtype)), rounded)
