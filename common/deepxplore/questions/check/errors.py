"""Each layer's own error, and how much of it the copy's precision explains.

A layer's own error leaves out what it inherits: the source runs with every matched tensor replaced
by the copy's, so each of its layers gets the copy's input.

What rounding explains is measured too. A second copy has each weight moved at random by one step
of its type, as rounding might have left it. That also shakes up the rounding of every value in
between. The change in a layer's own error from one copy to the other is then rounding alone, since
a fault is the same in both.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.arrays import Array, Generator, flat
from ...judging.batch import Rows
from ...models.adapters.inspection import INPUT, Grid, Inspector
from .matching import Match

# The relative error that sums of many values gather in each precision, whatever the weights.
_FLOAT_ERROR = {"float32": 5e-6, "float16": 3e-4, "bfloat16": 3e-3, "int8": 5e-6}
# Without a second copy to measure on, the weights' share is allowed for by this factor.
_UNMEASURED = 4
# Clipping in a tensor that the source lacks excuses an error of at most this share.
_MOST_EXCUSED = 0.3
_INPUT_JITTER = {"float32": 1e-7, "float16": 1e-4, "bfloat16": 1e-3, "int8": 2e-3}


@dataclass
class LayerErrors(Rows):
    """Each field is [inputs, layers]. The first four are mean squares over a layer's values.

    Attributes:
        signal: Of the source's output.
        error: Of the copy's own error, within the range that the copy can hold.
        allowed: Of the error that rounding explains.
        clipped: Of what lies outside that range.
        largest, largest_error, largest_allowed: The first three as the largest magnitude.
        overflows: Whether the copy has NaN or infinity where the source has none.
        judged: False where the source failed, or where the copy clipped a tensor in between.
    """

    signal: Array
    error: Array
    allowed: Array
    clipped: Array
    largest: Array
    largest_error: Array
    largest_allowed: Array
    overflows: Array
    judged: Array


def _power(values: Array) -> Array:
    sums = np.vecdot(values, values).astype(np.float64)
    if not 1e-25 < sums.min() <= sums.max() < np.inf:  # Float32 is quick, but its range is small.
        sums = np.einsum("ij,ij->i", values, values, dtype=np.float64)
    return sums / values.shape[1]


def _largest(values: Array) -> Array:
    return np.maximum(values.max(axis=1), -values.min(axis=1)).astype(np.float64)


def _within(values: Array, grid: Grid | None) -> Array:
    """A range that starts at zero stands for a ReLU, which the source must have too."""
    return values if grid is None else np.clip(values, grid.low or None, grid.high)


def _jittered(batch: Any, share: float, rng: Generator) -> Any:
    if isinstance(batch, dict):
        return {name: _jittered(part, share, rng) for name, part in batch.items()}
    if batch.dtype.kind != "f":
        return batch
    size = share * (np.ptp(batch) if batch.ndim > 2 else np.abs(batch).astype(np.float32))
    return (batch + size * rng.uniform(-1, 1, batch.shape)).astype(batch.dtype)


class Meter:
    """Measures a source against its copy, on inputs as each of them takes them."""

    def __init__(self, source: Inspector, copy: Inspector, rng: Generator) -> None:
        self.source, self.copy, self._rng = source, copy, rng
        self._float_error = max(_FLOAT_ERROR[side.precision] for side in (source, copy))
        self._twins: list[Inspector] = []

    def use_twins(self, count: int) -> None:
        """From now on measure rounding, with this many jittered copies in turn."""
        if self.copy.can_jitter:
            self._twins += [self.copy.jittered(self._rng) for _ in range(len(self._twins), count)]

    def forced_run(
        self, batch: Any, matches: Sequence[Match], theirs: Mapping[str, Array], wanted: Any = None
    ) -> dict[str, Array]:
        forced = {match.source: match.in_source_layout(theirs[match.copy]) for match in matches}
        return self.source.counted_run(batch, wanted, forced)

    def measure(self, batches: Sequence[Any], matches: Sequence[Match]) -> LayerErrors:
        """`batches` are the same inputs for the source and for the copy."""
        sources, copies = {match.source for match in matches}, {match.copy for match in matches}
        theirs = self.copy.counted_run(batches[1], copies | self.copy.grids.keys())
        ours = self.forced_run(batches[0], matches, theirs, sources)
        # A range is judged on the source's own values, and not on what earlier errors make of them.
        clean = self.source.counted_run(batches[0], sources) if self.copy.grids else ours
        self._twins = [*self._twins[1:], *self._twins[:1]]
        again = None
        for twin in self._twins[:1]:
            # The input is jittered only if it is matched, so that the source gets it too.
            share = _INPUT_JITTER[self.copy.precision] * (
                self.source.layer_of(matches[0].source) == INPUT
            )
            jittered = twin.counted_run(_jittered(batches[1], share, self._rng), copies)
            again = self.forced_run(batches[0], matches, jittered, sources), jittered
        hidden = self._clipped_in_between(theirs, copies)
        with np.errstate(all="ignore"):
            layers = [
                self._layer(match, (ours, theirs), again, hidden[match.copy], clean[match.source])
                for match in matches
            ]
        return LayerErrors(*np.moveaxis(np.array(layers), 0, -1))

    def _clipped_in_between(
        self, theirs: Mapping[str, Array], matched: set[str]
    ) -> dict[str, Array]:
        """Clipping in a tensor that the source lacks would pass for the next layer's error."""
        none = clipped = np.zeros(len(next(iter(theirs.values()))), bool)
        before = {}
        for name, values in theirs.items():
            if name in matched:
                before[name], clipped = clipped, none
            elif (grid := self.copy.grids.get(name)) and not any(
                grid == self.copy.grids.get(earlier) for earlier in [*before][-2:]
            ):
                is_probability = grid.low == 0 and 0.99 < grid.high <= 1
                top = (flat(values).max(axis=1) > grid.high - grid.step / 2) & (not is_probability)
                bottom = flat(values).min(axis=1) < grid.low + grid.step / 2
                clipped = clipped | top | (bottom & (grid.low < 0))
        return before

    def _layer(
        self, match: Match, first: Any, again: Any, hidden: Array, clean: Array
    ) -> list[Array]:
        grid = self.copy.grids.get(match.copy)

        def local_error(
            ours: Mapping[str, Array], theirs: Mapping[str, Array]
        ) -> tuple[Array, ...]:
            expected, got = (
                flat(ours[match.source]),
                flat(match.in_source_layout(theirs[match.copy])),
            )
            return expected, got, got - _within(expected, grid)

        expected, got, error = local_error(*first)
        signal, largest = _power(expected), _largest(expected)
        relative = self._float_error * (1 if again or self._float_error < 1e-5 else _UNMEASURED)
        allowed, largest_allowed = relative**2 * signal, relative * largest
        if grid:
            active = np.maximum((got != 0).mean(axis=1), (expected != 0).mean(axis=1))
            allowed = allowed + grid.step**2 / 12 * np.maximum(active, 1 / got.shape[1])
            largest_allowed = largest_allowed + grid.step / 2
        if again:
            change = np.nan_to_num(local_error(*again)[2] - error, posinf=0, neginf=0)
            allowed = np.maximum(allowed, _power(change) / 2)
            largest_allowed = np.maximum(largest_allowed, _largest(change) / np.sqrt(2))
        # Rounding can at worst lose a layer's whole output. A limit above that could never fail.
        if again:
            step = grid.step if grid else 0.0
            allowed = np.minimum(allowed, np.maximum(signal, step**2))
            largest_allowed = np.minimum(largest_allowed, np.maximum(largest, step))
        clipped = 0 * signal
        if grid:
            clean = flat(clean)
            clipped = (
                signal * _power(clean - _within(clean, grid)) / np.maximum(_power(clean), 1e-60)
            )
            largest = _largest(clean)
        usable, largest_error = np.isfinite(signal), _largest(error)
        finite = np.isfinite(largest_error)
        errors = [
            signal,
            _power(error),
            allowed,
            clipped,
            largest,
            largest_error,
            largest_allowed,
        ]
        numbers = [np.where(usable & finite, measure, 0) for measure in errors]
        excused = hidden & (numbers[1] < _MOST_EXCUSED**2 * signal)
        return [*numbers, usable & ~finite, usable & finite & ~excused]
