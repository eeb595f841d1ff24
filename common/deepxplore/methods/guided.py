"""The default search, and the random control that comparisons include."""

from dataclasses import dataclass, field
from typing import Any

from ..constraints import Records
from ..core.arrays import Array, Generator
from ..judging.batch import Batch
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from .base import Method, Stepper
from .climb import Climb
from .scan import Scan
from .scan_in_turn import ScanInTurn
from .swap import Swap
from .sweep import DrawAmounts, Sweep
from .walk import Walk


@dataclass(frozen=True)
class Guided(Method):
    """Heads for the nearest disagreement. It has no step size or weights to tune.

    It scans lighting, sweeps a transform's parameters and swaps the values of real tables.
    Elsewhere it follows gradients where a model gives them, and otherwise climbs on the outputs
    alone.
    """

    iterations: int = field(default=100, kw_only=True)
    name = "guided"
    searches_transforms = True

    def start(self, gate: Gate, tracker: Tracker, rng: Generator) -> Stepper[Any]:
        if gate.transforms:
            return Sweep(gate.transforms, self.iterations, gate, tracker, rng)
        if isinstance(gate.constraint, Records):
            return Swap(gate.constraint, gate, tracker, rng)
        if line := gate.constraint.line():
            return (ScanInTurn if gate.asks_in_turn else Scan)(line, gate, tracker, rng)
        # One model's gradient leads to its decision boundary. A gap between values needs two.
        oracle, steering = gate.claim.oracle, sum(bool(model.gradients) for model in gate.models)
        needed = 1 if oracle.decides_at_boundaries else min(2, len(gate.models))
        if oracle.needs_finite_scores and steering >= needed:
            return Walk(gate, tracker, rng)
        return Climb(gate, tracker, rng)


@dataclass(frozen=True)
class Random(Method):
    """Random changes under the same constraint, with no guidance."""

    iterations: int = field(default=100, kw_only=True)
    name = "random"
    searches_transforms = True

    def start(self, gate: Gate, tracker: Tracker, rng: Generator) -> Stepper[Any]:
        if gate.transforms:
            return DrawAmounts(gate.transforms, gate, tracker, rng)
        return _Draw(gate, tracker, rng)


class _Draw(Stepper[None]):
    moves_first = True

    def step(self, batch: Batch[None]) -> Array:
        constraint, seeds = self.constraint, batch.seeds
        spoilt = self.gate.washed_out(seeds, batch.inputs)
        batch.inputs[spoilt] = seeds[spoilt]
        batch.inputs = constraint.finish(seeds, constraint.draw(seeds, batch.inputs, self.rng))
        return self.look(batch)[1]
