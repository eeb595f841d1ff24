"""The guided search without gradients: hill climbing on the oracle's margin."""

import numpy as np

from ..core.arrays import Array, per_row
from ..judging.batch import Batch
from .base import GO_ON, Stepper

_OPENING_DRAWS = 6
_PATIENCE = 40


class Climb(Stepper):
    """Starts from the best of a few random tries, and keeps each mutation that is no worse."""

    moves_first = True

    def admit(self, batch: Batch) -> None:
        batch.state["best"] = batch.seeds.copy()
        batch.state["best_margin"] = np.full(len(batch), -np.inf)
        batch.state["age"], batch.state["stalls"] = np.zeros((2, len(batch)), int)

    def step(self, batch: Batch) -> Array:
        state, seeds, constraint = batch.state, batch.seeds, self.constraint
        opening = per_row(state["age"] < _OPENING_DRAWS, seeds)
        drawn = constraint.draw(seeds, seeds, self.rng) if opening.any() else seeds
        mutated = constraint.mutate(seeds, state["best"], self.rng)
        batch.inputs = constraint.finish(seeds, np.where(opening, drawn, mutated))
        scores, words = self.look(batch)
        margin = self.gate.margin(scores)
        margin[constraint.space.washed_out(seeds, batch.inputs)] = -np.inf

        kept = (words == GO_ON) & (margin >= state["best_margin"]) & np.isfinite(margin)
        state["stalls"] = np.where(margin > state["best_margin"], 0, state["stalls"] + 1)
        state["best"][kept], state["best_margin"][kept] = batch.inputs[kept], margin[kept]
        state["age"] += 1
        anew = state["stalls"] > _PATIENCE
        state["best_margin"][anew], state["age"][anew] = -np.inf, 0
        return words
