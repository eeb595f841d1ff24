"""The guided search without gradients: hill climbing on the oracle's margin."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, per_row
from ..judging.batch import Batch, Rows
from .base import GO_ON, Stepper

_OPENING_DRAWS = 6
_PATIENCE = 40


@dataclass
class Best(Rows):
    """The best input so far, and the steps since the climb began and since it last rose."""

    inputs: Array
    margin: Array
    steps: Array
    stalls: Array


class Climb(Stepper[Best]):
    """Starts from the best of a few random tries, and keeps each mutation that is no worse."""

    moves_first = True

    def admit(self, batch: Batch[Best]) -> None:
        counters = np.zeros((2, len(batch)), int)
        batch.state = Best(batch.seeds.copy(), np.full(len(batch), -np.inf), *counters)

    def step(self, batch: Batch[Best]) -> Array:
        best, seeds, constraint = batch.state, batch.seeds, self.constraint
        opening = per_row(best.steps < _OPENING_DRAWS, seeds)
        drawn = constraint.draw(seeds, seeds, self.rng) if opening.any() else seeds
        mutated = constraint.mutate(seeds, best.inputs, self.rng)
        batch.inputs = constraint.finish(seeds, np.where(opening, drawn, mutated))
        scores, verdicts = self.look(batch)
        margin = self.claim.margin(scores, batch.seed_scores)
        margin[self.gate.washed_out(seeds, batch.inputs)] = -np.inf

        kept = (verdicts == GO_ON) & (margin >= best.margin) & np.isfinite(margin)
        best.stalls = np.where(margin > best.margin, 0, best.stalls + 1)
        best.inputs[kept], best.margin[kept] = batch.inputs[kept], margin[kept]
        best.steps += 1
        anew = best.stalls > _PATIENCE
        best.margin[anew], best.steps[anew] = -np.inf, 0
        return verdicts
