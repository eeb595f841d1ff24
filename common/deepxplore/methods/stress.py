"""The search of `check`: for the largest difference between a model and its copy.

A dormant fault, such as a clipped activation, gives no gradient until it wakes. So seeds take turns
at three kinds of probe: another brightness or contrast, a push on some of the first model's layers
past their values on the seed, and a move to its decision boundary, where errors count most. Without
gradients, pushes and moves give way to random changes that are kept if the difference grows.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..constraints import Constraint, Features, Linf
from ..core.arrays import Array, Generator, any_in_row, per_row, spans
from ..judging.batch import Batch, Rows
from ..judging.claims import Claim, Difference
from ..judging.claims.difference import Probe, difference
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from ..models.objective import Objective
from ..spaces import Space
from .ascent import raising
from .base import GO_ON, PROPOSE, Method, Stepper

TONES = {"brighter": (1, 1), "more contrast": (3, 0), "darker": (1, -1), "less contrast": (0.5, 0)}
"""The probes that give natural pictures: a factor on the contrast, and a change of brightness."""
_BOUNDARY, _RANDOM = "towards the boundary", "random changes"
_LAYER_GROUPS = 12
_LAYERS_PER_GROUP = 6


@dataclass(frozen=True)
class Stress(Method):
    iterations: int = field(default=6, kw_only=True)
    name = "stress"
    shrinks = False
    claim: ClassVar[type[Claim]] = Difference

    def default_constraint(self, space: Space) -> Constraint:
        return Features() if space.has_columns else Linf(epsilon=float(32 * space.scale))

    def start(self, gate: Gate, tracker: Tracker, rng: Generator) -> Stepper[Any]:
        return _Prober(self.iterations, gate, tracker, rng)


@dataclass
class _Search(Rows):
    """`neurons` are pushed, each with its `strength`. `best` is the input to propose so far."""

    neurons: Array
    strength: Array
    best: Array
    best_size: Array


class _Prober(Stepper[_Search]):
    def __init__(self, steps: int, gate: Gate, tracker: Tracker, rng: Generator) -> None:
        super().__init__(gate, tracker, rng)
        self._steps, self._source = steps, self.models[0]
        sizes = self._source.neurons.layers("position") if self._source.gradients else {}
        self._spans = spans(sizes)
        groups = np.array_split([*sizes], min(len(sizes), _LAYER_GROUPS)) if sizes else []
        self._groups = {f"pushed {paths[0]}": paths.tolist() for paths in groups}
        to_boundary = bool(self._source.gradients) and self.oracle.decides_at_boundaries
        self._probes = [*self._groups] or [_RANDOM] * 8
        self._probes += [_BOUNDARY if to_boundary else _RANDOM] * 4
        if self.constraint.space.is_picture:
            self._probes += [*TONES] * 2

    def admit(self, batch: Batch[_Search]) -> None:
        probes = np.array(self._probes, object)[batch.tasks % len(self._probes)]
        shape, space = (len(batch), _LAYERS_PER_GROUP), self.constraint.space
        neurons, strength = np.zeros(shape, int), np.zeros(shape)
        for row, (probe, seed) in enumerate(zip(probes, batch.seeds, strict=True)):
            if probe in TONES:
                (factor, sign), mean = TONES[probe], seed.mean()
                shift = sign * (space.high - space.low) / 8
                batch.inputs[row] = mean + factor * (seed - mean) + shift
            elif probe in self._groups:
                # The most active neuron of each layer, weighted so that all layers count alike.
                [values] = self._source.neurons.measure(seed[None], "position")[1]
                paths = self.rng.permutation(self._groups[probe])[:_LAYERS_PER_GROUP]
                for at, span in enumerate(self._spans[path] for path in paths):
                    top = neurons[row, at] = span.start + values[span].argmax()
                    strength[row, at] = 1 / max(abs(values[top]), 1e-6)
        batch.inputs = self.constraint.finish(batch.seeds, batch.inputs)
        batch.goal = Probe(probes)
        batch.state = _Search(neurons, strength, batch.inputs.copy(), -np.ones(len(batch)))

    def step(self, batch: Batch[_Search]) -> Array:
        search, probes, seeds = batch.state, batch.goal.probe, batch.seeds
        scores = self.gate.scores(batch.inputs)
        with np.errstate(all="ignore"):
            size = self.oracle.gap(scores) + difference(scores, self.oracle.link) / 1000
        failed = self.claim.failed_alone(scores)
        size = np.where(failed, np.inf, np.nan_to_num(size, nan=-1))
        is_push = np.isin(probes, [*self._groups])
        # A later push has gone further, even where the outputs do not show it.
        better = size >= np.where(is_push, search.best_size / 2 - 1e-3, search.best_size)
        better &= ~self.gate.washed_out(seeds, batch.inputs) & any_in_row(batch.inputs != seeds)
        search.best[better], search.best_size[better] = batch.inputs[better], size[better]

        done = np.isin(probes, [*TONES]) | (failed & better) | (batch.iterations >= self._steps)
        for move, chosen in ((self._push, is_push), (self._to_boundary, probes == _BOUNDARY)):
            if len(rows := np.flatnonzero(chosen & ~done)):
                batch.inputs[rows] = move(batch[rows], scores[:, rows])
        if len(rows := np.flatnonzero((probes == _RANDOM) & ~done)):
            batch.inputs[rows] = self.constraint.mutate(seeds[rows], search.best[rows], self.rng)
        moved = self.constraint.finish(seeds, batch.inputs)
        batch.inputs = np.where(per_row(done, seeds), search.best, moved)
        return np.where(done, PROPOSE, GO_ON).astype(object)

    def _push(self, batch: Batch[_Search], scores: Array) -> Array:
        search, no_outputs = batch.state, np.zeros_like(scores[0])
        objective = raising(no_outputs, "identity", search.neurons, search.strength, "position")
        slope = self._source.gradients.of(batch.inputs, objective)
        corner = self.constraint.corner(batch.seeds, batch.inputs, np.nan_to_num(slope.gradient))
        return batch.inputs + per_row(2 / (3 + batch.iterations), corner) * (corner - batch.inputs)

    def _to_boundary(self, batch: Batch[_Search], scores: Array) -> Array:
        directions = self.oracle.directions(np.nan_to_num(scores[:1]))
        weights = directions.weights(directions.shortfall.argmin(axis=1))[:, 0]
        slope = self._source.gradients.of(batch.inputs, Objective(weights))
        gradient, gain = np.nan_to_num(slope.gradient), directions.shortfall.min(axis=1)
        pace = np.full(len(batch), 0.5)
        move = self.constraint.reach(batch.seeds, batch.inputs, gradient, gain, pace, self.rng)
        return move.inputs
