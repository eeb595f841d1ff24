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
from ..core.arrays import Array, Generator, any_in_row, dot, per_row, unit_rms
from ..judging.batch import Batch, Rows
from ..judging.claims import Claim, Difference
from ..judging.claims.difference import Probe, difference
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from ..models.neurons import PEAK
from ..models.objective import Objective
from ..spaces import Space
from .ascent import raising
from .base import GO_ON, PROPOSE, Method, Stepper

TONES = {"brighter": (1, 1), "more contrast": (3, 0), "darker": (1, -1), "less contrast": (0.5, 0)}
"""The probes that give natural pictures: a factor on the contrast, and a change of brightness."""
_BOUNDARY, _RANDOM = "towards the boundary", "random changes"
_MOMENTUM = 0.8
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
    """The peak of each of the `neurons`' layers is pushed. `best` is what to propose so far."""

    neurons: Array
    strength: Array
    heading: Array
    best: Array
    best_size: Array


class _Prober(Stepper[_Search]):
    def __init__(self, steps: int, gate: Gate, tracker: Tracker, rng: Generator) -> None:
        super().__init__(gate, tracker, rng)
        self._steps, self._source = steps, self.models[0]
        paths = [*self._source.neurons.layers()] if self._source.gradients else []
        groups = np.array_split(range(len(paths)), min(len(paths), _LAYER_GROUPS)) if paths else []
        self._groups = {f"pushed {paths[layers[0]]}": layers for layers in groups}
        to_boundary = bool(self._source.gradients) and self.oracle.decides_at_boundaries
        self._probes = [*self._groups] or [_RANDOM] * 8
        if self.constraint.space.is_picture:
            self._probes += [*TONES] * 2
        self._probes += [_BOUNDARY if to_boundary else _RANDOM] * 4

    def admit(self, batch: Batch[_Search]) -> None:
        probes = np.array(self._probes, object)[batch.tasks % len(self._probes)]
        (neurons, strength), space = self._aim(probes, batch.seeds), self.constraint.space
        for row in np.flatnonzero(np.isin(probes, [*TONES])):
            (factor, sign), seed = TONES[probes[row]], batch.seeds[row]
            shift = sign * (space.high - space.low) / 8
            batch.inputs[row] = seed.mean() + factor * (seed - seed.mean()) + shift
        batch.inputs, batch.goal = self.constraint.finish(batch.seeds, batch.inputs), Probe(probes)
        heading = np.zeros(batch.inputs.shape, np.float32)
        batch.state = _Search(neurons, strength, heading, batch.inputs.copy(), -np.ones(len(batch)))

    def _aim(self, probes: Array, seeds: Array) -> tuple[Array, Array]:
        """The layers to push, and their weights. `probes` is reordered, so that each push starts
        from the seed on which its layers are highest already.
        """
        shape = (len(seeds), _LAYERS_PER_GROUP)
        neurons, strength = np.zeros(shape, int), np.zeros(shape)
        pushes, others = ([p for p in probes if (p in self._groups) == flag] for flag in (1, 0))
        if not pushes:
            return neurons, strength
        peaks = np.nan_to_num(self._source.neurons.measure(seeds, PEAK)[1])
        weights, free = 1 / np.maximum(abs(peaks).max(axis=0), 1e-6), [*range(len(seeds))]
        for probe in pushes:
            layers = self.rng.permutation(self._groups[probe])[:_LAYERS_PER_GROUP]
            row = free.pop(int((peaks[free][:, layers] @ weights[layers]).argmax()))
            probes[row], used = probe, slice(len(layers))
            neurons[row, used], strength[row, used] = layers, weights[layers]
        probes[free] = others
        return neurons, strength

    def step(self, batch: Batch[_Search]) -> Array:
        search, probes, seeds = batch.state, batch.goal.probe, batch.seeds
        is_push, is_random = np.isin(probes, [*self._groups]), probes == _RANDOM
        done = np.isin(probes, [*TONES]) | (batch.iterations >= self._steps)
        # Gradients lead the way by themselves, so costly models are compared only at its end.
        if len(rows := np.flatnonzero(done | is_random | (not self._source.batching.costly))):
            done[rows] |= self._weigh(batch, rows, is_push[rows], alone=all(done[rows]))
        if len(rows := np.flatnonzero(is_push & ~done)):
            batch.inputs[rows], search.heading[rows] = self._push(batch[rows])
        if len(rows := np.flatnonzero((probes == _BOUNDARY) & ~done)):
            batch.inputs[rows] = self._to_boundary(batch[rows])
        if len(rows := np.flatnonzero(is_random & ~done)):
            batch.inputs[rows] = self.constraint.mutate(seeds[rows], search.best[rows], self.rng)
        moved = self.constraint.finish(seeds, batch.inputs)
        batch.inputs = np.where(per_row(done, seeds), search.best, moved)
        return np.where(done, PROPOSE, GO_ON).astype(object)

    def _weigh(self, batch: Batch[_Search], rows: Array, is_push: Array, *, alone: bool) -> Array:
        """Keep the inputs that are the best so far. Returns those on which one model fails."""
        search, seeds, inputs = batch.state, batch.seeds[rows], batch.inputs[rows]
        scores = self.gate.scores(inputs, alone=alone and self._source.batching.costly)
        with np.errstate(all="ignore"):
            size = self.oracle.gap(scores) + difference(scores, self.oracle.link) / 1000
        failed, best = self.claim.failed_alone(scores), search.best_size[rows]
        size = np.where(failed, np.inf, np.nan_to_num(size, nan=-1))
        # A later push has gone further, even where the outputs do not show it.
        better = size >= np.where(is_push, best / 2 - 1e-3, best)
        better &= ~self.gate.washed_out(seeds, inputs) & any_in_row(inputs != seeds)
        search.best[rows[better]], search.best_size[rows[better]] = inputs[better], size[better]
        return failed & better

    def _push(self, batch: Batch[_Search]) -> tuple[Array, Array]:
        search, no_outputs = batch.state, np.zeros_like(batch.seed_scores[0])
        objective = raising(no_outputs, "identity", search.neurons, search.strength, PEAK)
        slope = self._source.gradients.steer(batch.inputs, objective)[0]
        heading = _MOMENTUM * search.heading + unit_rms(np.nan_to_num(slope.gradient))
        corner = self.constraint.corner(batch.seeds, batch.inputs, heading)
        share = per_row(8 / (10 + 3 * batch.iterations), corner).astype(corner.dtype)
        return batch.inputs + share * (corner - batch.inputs), heading

    def _to_boundary(self, batch: Batch[_Search]) -> Array:
        directions = self.oracle.directions(np.nan_to_num(batch.seed_scores[:1]))
        weights = directions.weights(directions.shortfall.argmin(axis=1))[:, 0]
        slope = self._source.gradients.steer(batch.inputs, Objective(weights))[0]
        gain = directions.shortfall.min(axis=1) - dot(weights, slope.scores - batch.seed_scores[0])
        gradient = np.nan_to_num(slope.gradient * per_row(np.sign(gain), slope.gradient))
        gain, pace = np.nan_to_num(abs(gain)), np.full(len(batch), 0.5)
        move = self.constraint.reach(batch.seeds, batch.inputs, gradient, gain, pace, self.rng)
        return move.inputs
