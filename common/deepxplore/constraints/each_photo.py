"""Applies a constraint for images to photographs that differ in size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..core.arrays import Array, Generator
from ..core.boxes import HEADER, header, read_header
from ..readers.seeds import Seeds
from ..spaces import Space
from ..spaces.photo import pixels_of
from .base import Constraint, Passes
from .conditions.transform import Transforming
from .parameters import Transforms


def bound_to(constraint: Constraint, space: Space) -> Constraint:
    return (EachPhoto(constraint) if space.kind == "photo" else constraint).bind(space)


@dataclass(eq=False)
class EachPhoto(Constraint):
    """Windows follow each photograph's size. Limits in pixels follow the seeds' usual size."""

    given: Constraint
    usual: tuple[int, ...] = (4096, 4096, 3)

    def bind(self, space: Space) -> Self:
        bound = replace(self)
        bound.space, bound._usual = space, self.given.bind(Space.image(*self.usual))
        vars(bound)["name"] = self.given.name  # For messages.
        return bound

    def learn(self, seeds: Seeds) -> Self:
        sizes = np.median(seeds.spread(8)[:, :2], axis=0)
        return replace(self, usual=(*map(int, sizes), 3)).bind(self.space)

    @property
    def recorded(self) -> Constraint:
        self._usual: Constraint
        return self._usual if isinstance(self._usual, Transforming) else self.given

    def _each(self, change: Callable[..., Array], seeds: Array, *others: Array) -> Array:
        """`change` gets a row's number, its constraint, and its pictures as batches of one."""
        results = (others or [seeds])[0].copy()
        for row, rows in enumerate(zip(seeds, *others, strict=True)):
            pictures = [pixels_of(values)[None] for values in rows]
            constraint = self.recorded.bind(Space.image(*pictures[0].shape[1:]))
            pixels_of(results[row])[:] = change(row, constraint, *pictures)[0]
        return results

    def project(self, seeds: Array, inputs: Array) -> Array:
        return self._each(lambda _, one, *pair: one.limit(*pair), seeds, inputs)

    limit = project

    def finish(self, seeds: Array, inputs: Array) -> Array:
        return self._each(lambda _, one, *pair: one.finish(*pair), seeds, inputs)

    def allows(self, seeds: Array, inputs: Array) -> Array:
        fixed = 2 if isinstance(self.given, Transforming) else HEADER
        allowed = (seeds[:, :fixed] == inputs[:, :fixed]).all(axis=1)
        allowed[allowed] = super().allows(seeds[allowed], inputs[allowed])
        return np.asarray(allowed)

    def draw(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        return self._each(lambda _, one, *pair: one.draw(*pair, rng), seeds, inputs)

    def mutate(self, seeds: Array, inputs: Array, rng: Generator) -> Array:
        return self._each(lambda _, one, *pair: one.mutate(*pair, rng), seeds, inputs)

    def shrink(self, seeds: Array, inputs: Array, passes: Passes) -> Array:
        def shrunk(row: int, one: Constraint, seed: Array, found: Array) -> Array:
            def passes_alone(rows: Array, pictures: Sequence[Array]) -> Any:
                candidates = inputs[rows + row]
                for candidate, pixels in zip(candidates, pictures, strict=True):
                    pixels_of(candidate)[:] = pixels
                return passes(rows + row, candidates)

            return one.shrink(seed, found, passes_alone)  # type: ignore[arg-type]

        return self._each(shrunk, seeds, inputs)

    def transforms(self) -> Transforms | None:
        if not (transforms := self._usual.transforms()):
            return None

        def apply(seeds: Array, amounts: Array) -> Array:
            def changed(row: int, one: Any, seed: Array) -> Array:
                return one.transforms().apply(seed, amounts[row, None])

            inputs, moving = self._each(changed, seeds), self._usual
            assert isinstance(moving, Transforming)
            for row, named in zip(inputs, map(transforms.named, amounts), strict=True):
                size, geometry = read_header(row)
                row[:HEADER] = header(size, moving.geometry(size, named) @ geometry)
            return inputs

        return replace(transforms, apply=apply)
