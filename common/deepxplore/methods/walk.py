"""The guided search's walk to the nearest boundary, steered by gradients."""

import numpy as np

from ..core import reasons
from ..core.arrays import Array, Generator, any_in_row, dot
from ..judging.batch import Batch
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from ..models.base import Objective
from .aims import Aims, find_aims, is_boundary
from .base import GO_ON, Stepper

# An aim is dropped when it needs this many times the gain that the gradient promises.
_OPTIMISM = 1.2
# Later promises mostly undo earlier steps, so they count for less and less.
_DOUBT = 0.5
_PATIENCE = 2
_MOST_BOOST = 4
_LEAST_PROGRESS = 0.03
_SAMPLES = 2048


class Walk(Stepper):
    """Each seed follows one aim, and only the models in that aim are run until it arrives.

    If all models cross together, the nearest boundary is the one just crossed, so the walk turns
    back and closes in on it. That also finds the thin band where a converted copy differs.
    """

    def __init__(self, gate: Gate, tracker: Tracker, rng: Generator) -> None:
        super().__init__(gate, tracker, rng)
        self._steers = np.array([model.differentiable for model in self.models])
        sizes = np.array([sum(model.layers("position").values()) for model in self.models])
        self._costs = np.sqrt(np.where(sizes > 0, sizes, max(sizes.max(), 1)))
        self._promised = [np.zeros(0) for _ in self.models]
        """For each model, the gains that its gradient promised at earlier seeds."""

    def admit(self, batch: Batch) -> None:
        state, count = batch.state, len(batch)
        aims = find_aims(self.oracle, state["seed_scores"])
        state["scores"] = state["seed_scores"].copy()
        state["tried"] = ~self._steerable(aims)
        state["weights"] = np.zeros_like(state["scores"])
        state.update({name: np.zeros(count, int) for name in ("aim", "age", "stalls", "crossings")})
        state.update(
            {name: np.zeros(count) for name in ("goal", "least_need", "last_need", "boost")}
        )
        state["moved"] = np.zeros(count, bool)
        self._restart(batch, np.arange(count))

    def step(self, batch: Batch) -> Array:
        state = batch.state
        inputs = self.constraint.snap(batch.seeds, batch.inputs)
        gradient, fresh = self._slope(batch, inputs)
        scores = state["scores"]
        need = state["goal"] - dot(state["weights"], scores)

        # Other models are asked only when their answer could make a finding.
        look = (need <= 0) | (state["crossings"] > 0) | self.gate.disagree(scores.swapaxes(0, 1))
        look |= any_in_row(state["weights"][:, ~self._steers] != 0)
        for index, model in enumerate(self.models):
            if len(rows := np.flatnonzero(look & ~fresh[:, index])):
                scores[rows, index] = model.scores(inputs[rows], alone=True)
        words = self.verdicts(batch, inputs, scores.swapaxes(0, 1))
        going = words == GO_ON
        batch.inputs[~going] = inputs[~going]

        need = state["goal"] - dot(state["weights"], scores)
        crossed = going & (need <= 0)
        usable = self._turn(batch, np.flatnonzero(crossed), gradient, need) & going
        stuck = self._move(batch, np.flatnonzero(usable), inputs, gradient, need)
        stuck |= going & self.constraint.space.washed_out(batch.seeds, inputs)
        if not is_boundary(self.oracle) and len(rows := np.flatnonzero(going & ~stuck)):
            self._take(batch, rows, find_aims(self.oracle, scores[rows]), state["aim"][rows])
        exhausted = self._restart(batch, np.flatnonzero(stuck))
        words[exhausted] = np.where(state["moved"][exhausted], reasons.OUT_OF_REACH, reasons.FLAT)
        return words

    def _slope(self, batch: Batch, inputs: Array) -> tuple[Array, Array]:
        """The aim's gradient, and which models' scores are now those of `inputs`."""
        weights = batch.state["weights"]
        fresh = weights.any(axis=2) & self._steers
        gradient = np.zeros(inputs.shape, np.float32)
        for index, model in enumerate(self.models):
            if len(rows := np.flatnonzero(fresh[:, index])):
                slope = model.gradient(inputs[rows], Objective(weights[rows, index]))
                batch.state["scores"][rows, index] = slope.scores
                gradient[rows] += slope.gradient
        gradient[~np.isfinite(dot(gradient, gradient))] = 0
        return gradient, fresh & [model.batch_independent for model in self.models]

    def _steerable(self, aims: Aims) -> Array:
        return np.abs(aims.weights[:, :, self._steers]).sum(axis=(2, 3)) > 0

    def _take(self, batch: Batch, rows: Array, aims: Aims, choice: Array) -> None:
        state, own = batch.state, np.arange(len(rows))
        state["aim"][rows], state["weights"][rows] = choice, aims.weights[own, choice]
        state["goal"][rows] = (
            dot(state["weights"][rows], state["scores"][rows]) + aims.need[own, choice]
        )

    def _turn(self, batch: Batch, rows: Array, gradient: Array, need: Array) -> Array:
        """Aim anew after crossing. Returns the rows whose gradient still serves their aim."""
        state, usable = batch.state, np.ones(len(batch), bool)
        if not len(rows):
            return usable
        aims, before = find_aims(self.oracle, state["scores"][rows]), state["weights"][rows]
        choice = np.where(self._steerable(aims), aims.need, np.inf).argmin(axis=1)
        self._take(batch, rows, aims, choice)
        state["crossings"][rows] += 1
        state["stalls"][rows], state["least_need"][rows] = 0, np.inf
        back = ~any_in_row(state["weights"][rows] != -before)
        gradient[rows[back]] *= -1
        need[rows] = aims.need[np.arange(len(rows)), choice]
        usable[rows] = back | ~any_in_row(state["weights"][rows] != before)
        return usable

    def _move(
        self, batch: Batch, rows: Array, inputs: Array, gradient: Array, need: Array
    ) -> Array:
        """Step towards the aim. Returns the rows that will not get there."""
        state, stuck = batch.state, np.zeros(len(batch), bool)
        if not len(rows):
            return stuck
        need, age, crossings = need[rows], state["age"][rows], state["crossings"][rows]
        # Overshoot a little at first; after a crossing, land ever nearer the boundary.
        slack = self.oracle.safety * (2 + 100 * self.rng.random(len(rows)) / (1 + crossings))
        # A step that did not halve the need promised too much, so the next asks for more.
        fell_short = (need > state["last_need"][rows] / 2) & (age > 0)
        boost = np.clip(state["boost"][rows] * np.where(fell_short, 1.5, 0.7), 1.15, _MOST_BOOST)
        state["boost"][rows], state["last_need"][rows] = boost, need
        gain = need * np.where(crossings, 1, boost) + slack
        if not self.constraint.reversible:
            gain = need + slack / 10
        pace = np.maximum(0.2, 2 / (2 + age))
        move = self.constraint.reach(
            batch.seeds[rows], inputs[rows], gradient[rows], gain, pace, self.rng
        )
        batch.inputs[rows] = move.inputs
        self._learn(state["weights"][rows[age == 0]], move.available[age == 0])

        progress = need < (1 - _LEAST_PROGRESS) * state["least_need"][rows]
        state["stalls"][rows] = np.where(progress, 0, state["stalls"][rows] + 1)
        state["least_need"][rows] = np.minimum(state["least_need"][rows], need)
        state["age"][rows] += 1
        state["moved"][rows] |= any_in_row(gradient[rows] != 0)
        stuck[rows] = (need * (1 + _DOUBT * age) > _OPTIMISM * move.available) | (
            move.available <= 0
        )
        # With room to spare, slow progress is no sign that the budget is too small.
        patience = np.where(need < move.available / 5, 4 * _PATIENCE, _PATIENCE)
        stuck[rows] |= state["stalls"][rows] >= patience
        return stuck

    def _learn(self, weights: Array, available: Array) -> None:
        for index, promised in enumerate(self._promised):
            own = available[weights[:, index].any(axis=1)]
            self._promised[index] = np.concatenate([promised, own])[-_SAMPLES:]

    def _restart(self, batch: Batch, rows: Array) -> Array:
        """Go back to the seed with its most promising untried aim. Returns the rows with none."""
        if not len(rows):
            return rows
        state = batch.state
        batch.inputs[rows], state["scores"][rows] = batch.seeds[rows], state["seed_scores"][rows]
        aims = find_aims(self.oracle, state["scores"][rows])
        involved = aims.weights.any(axis=3)
        usual = np.array([np.median(own) if len(own) >= 32 else np.inf for own in self._promised])
        # Need is compared in units of what each model usually gives, once all are known.
        unit = np.maximum(usual, 1e-30) if np.isfinite(usual[self._steers]).all() else 1
        effort = aims.need * np.where(involved, self._costs / unit, 0).max(axis=2)
        in_reach = aims.need <= _OPTIMISM * np.where(involved, usual, 0).max(axis=2)
        open_aims = ~state["tried"][rows] & in_reach
        # A seed that is new gets one look, however far it seems.
        new = ~state["weights"][rows].any(axis=(1, 2))
        open_aims[new] = ~state["tried"][rows[new]]
        choice = np.where(open_aims, effort, np.inf).argmin(axis=1)
        self._take(batch, rows, aims, choice)
        state["tried"][rows, choice] = True
        for name in ("age", "stalls", "crossings", "boost"):
            state[name][rows] = 0
        state["least_need"][rows] = np.inf
        return rows[~open_aims.any(axis=1)]
