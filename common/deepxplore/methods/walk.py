"""The guided search with gradients: a walk to the nearest disagreement.

The oracle offers each seed some directions, such as "raise the second model's class 7 above its
class 1", each with a shortfall: how far that sum of scores has to rise. A seed follows the cheapest
one, in steps sized so that the gradient promises just the shortfall. One of three things happens.

- The sum arrives, and the models disagree. That is a proposal for the gate.
- The sum arrives, but the other models crossed too. The nearest boundary is now the one just
  crossed, so the walk turns back and closes in. That finds the thin band where a copy differs.
- The constraint cannot give the shortfall, or progress stalls. The seed starts again in its next
  direction, until none is left.

Until a sum arrives, only the models in it are run. After a step that should arrive, costly
ones first run forwards only.
"""

from dataclasses import dataclass

import numpy as np

from ..constraints import Linf
from ..core import reasons
from ..core.arrays import Array, Generator, any_in_row, dot
from ..judging.batch import Batch, Rows
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from ..models.objective import Objective
from ..oracles.directions import Directions
from .base import GO_ON, Stepper

# A direction is dropped when its shortfall is this many times what the gradient promises.
_OPTIMISM = 1.2
# What a later gradient promises mostly undoes earlier steps, so it is trusted less and less.
_DOUBT = 0.5
_PATIENCE = 2
_MOST_OVERSHOOT = 4
# A deep network gives a small part of what its gradient promises, and shrinking mends an excess.
_BOLD_OVERSHOOT = 16
_NEAR_COPIES = 0.2
# A step should arrive if it is promised this many times the shortfall.
_HOPE = 3
_LEAST_PROGRESS = 0.03
_PROMISES_KEPT = 2048


@dataclass
class Walker(Rows):
    """Where each seed stands. The fields from `steps` on start afresh with each direction.

    Attributes:
        scores: The latest scores of each model, [inputs, models, outputs].
        tried: The directions that were followed from the seed, or that no gradient serves.
        weights, target: The sum that `direction` stands for, and the value that it must reach.
        bold: Whether the models are so unlike that a step may go far past a boundary.
        had_gradient: Whether any gradient was ever non-zero.
        stalls: Steps since the shortfall last fell clearly below `least_shortfall`.
        overshoot: How many times the shortfall the last step asked for.
        hopeful: Whether that step should have arrived.
    """

    scores: Array
    tried: Array
    direction: Array
    weights: Array
    target: Array
    bold: Array
    had_gradient: Array
    steps: Array
    crossings: Array
    stalls: Array
    least_shortfall: Array
    last_shortfall: Array
    overshoot: Array
    hopeful: Array

    @property
    def shortfall(self) -> Array:
        return self.target - dot(self.weights, self.scores)

    def retry_gently(self, rows: Array) -> None:
        """A bold step went too far, so the seed counts as new, and its direction as untried."""
        self.tried[rows, self.direction[rows]] = False
        self.bold[rows], self.weights[rows] = False, 0

    def follow(self, rows: Array, directions: Directions, choice: Array) -> None:
        self.direction[rows], self.weights[rows] = choice, directions.weights(choice)
        shortfall = directions.shortfall[np.arange(len(rows)), choice]
        self.target[rows] = dot(self.weights[rows], self.scores[rows]) + shortfall


class Walk(Stepper[Walker]):
    def __init__(self, gate: Gate, tracker: Tracker, rng: Generator) -> None:
        super().__init__(gate, tracker, rng)
        self._has_gradient = np.array([bool(model.gradients) for model in self.models])
        sizes = np.array([sum(model.neurons.layers("position").values()) for model in self.models])
        self._costs = np.sqrt(np.where(sizes > 0, sizes, max(sizes.max(), 1)))
        self._costly = any(model.batching.costly for model in self.models)
        is_tight = self._costly or isinstance(self.constraint, Linf)
        self._may_be_bold = is_tight and self.oracle.decides_at_boundaries
        self._promises = [np.zeros(0) for _ in self.models]
        """For each model, the gains that its gradient promised at earlier seeds."""

    def admit(self, batch: Batch[Walker]) -> None:
        count = len(batch)
        batch.state = Walker(
            scores=batch.scores_by_seed.copy(),
            tried=~self._steerable(self.claim.directions(batch.seed_scores, batch.seed_scores)),
            direction=np.zeros(count, int),
            weights=np.zeros(batch.scores_by_seed.shape, np.float32),
            target=np.zeros(count),
            bold=self._are_unlike(batch.seed_scores) & self._may_be_bold,
            had_gradient=np.zeros(count, bool),
            steps=np.zeros(count, int),
            crossings=np.zeros(count, int),
            stalls=np.zeros(count, int),
            least_shortfall=np.zeros(count),
            last_shortfall=np.zeros(count),
            overshoot=np.zeros(count),
            hopeful=np.zeros(count, bool),
        )
        self._start_again(batch, np.arange(count))

    @staticmethod
    def _are_unlike(scores: Array) -> Array:
        """Copies disagree only in a thin band. One model is held against itself on the seed."""
        scores = scores - scores.mean(axis=2, keepdims=True)
        apart, size = (np.linalg.norm(x, axis=2).max(axis=0) for x in (scores - scores[0], scores))
        return (apart > _NEAR_COPIES * size) | (len(scores) == 1)

    def step(self, batch: Batch[Walker]) -> Array:
        walker = batch.state
        inputs = self.constraint.snap(batch.seeds, batch.inputs)
        gradient = self._run_models(batch, inputs)
        verdicts = self.verdicts(batch, inputs, walker.scores.swapaxes(0, 1))
        going = verdicts == GO_ON
        batch.inputs[~going] = inputs[~going]

        shortfall = walker.shortfall
        crossed = np.flatnonzero(going & (shortfall <= 0))
        walker.hopeful[:] = False
        moving = self._turn(batch, crossed, gradient, shortfall) & going
        stuck = self._move(batch, np.flatnonzero(moving), inputs, gradient, shortfall)
        washed_out = going & any_in_row(inputs != batch.seeds)
        washed_out[washed_out] = self.gate.washed_out(batch.seeds[washed_out], inputs[washed_out])
        stuck |= washed_out
        walker.retry_gently(stuck & walker.bold & (washed_out | (walker.crossings > 0)))
        if not self.oracle.decides_at_boundaries and len(rows := np.flatnonzero(going & ~stuck)):
            # A difference between two models is a moving target, so it is measured again.
            walker.follow(rows, self._directions(batch, rows), walker.direction[rows])
        ended = self._start_again(batch, np.flatnonzero(stuck))
        verdicts[ended] = np.where(walker.had_gradient[ended], reasons.OUT_OF_REACH, reasons.FLAT)
        return verdicts

    def _directions(self, batch: Batch[Walker], rows: Array) -> Directions:
        scores = batch.state.scores[rows].swapaxes(0, 1)
        return self.claim.directions(scores, batch.seed_scores[:, rows])

    def _steerable(self, directions: Directions) -> Array:
        return np.asarray(directions.models[:, :, self._has_gradient].any(axis=2))

    def _run_models(self, batch: Batch[Walker], inputs: Array) -> Array:
        """The gradient of each seed's sum. Also updates the scores that could make a finding."""
        walker, gradient = batch.state, np.zeros(inputs.shape, np.float32)
        steering = walker.weights.any(axis=2) & self._has_gradient
        known = np.zeros_like(steering)
        if walker.hopeful.any():
            self._fill_in(walker, inputs, steering & walker.hopeful[:, None], known)
            arrived = walker.hopeful & (walker.shortfall <= 0)
            self._fill_in(walker, inputs, arrived[:, None], known)
            holds = self.claim.holds(batch, inputs, walker.scores.swapaxes(0, 1), safely=True)
            steering[arrived & holds] = False
        for index, model in enumerate(self.models):
            if len(rows := np.flatnonzero(steering[:, index])):
                objective = Objective(walker.weights[rows, index])
                slope, exact = model.gradients.steer(inputs[rows], objective)
                unknown = ~known[rows, index]
                walker.scores[rows[unknown], index] = slope.scores[unknown]
                known[rows, index] |= exact
                gradient[rows] += slope.gradient
        gradient[~np.isfinite(dot(gradient, gradient))] = 0

        wanted = (walker.shortfall <= 0) | (walker.crossings > 0)
        wanted |= self.claim.holds(batch, inputs, walker.scores.swapaxes(0, 1), safely=True)
        wanted |= any_in_row(walker.weights[:, ~self._has_gradient] != 0)
        self._fill_in(walker, inputs, wanted[:, None], known)
        return gradient

    def _fill_in(self, walker: Walker, inputs: Array, wanted: Array, known: Array) -> None:
        """Get the exact scores that are `wanted`, by input and model, and not yet `known`."""
        for index, (model, missing) in enumerate(
            zip(self.models, (wanted & ~known).T, strict=True)
        ):
            if missing.any():
                walker.scores[missing, index] = self.tracker.scores(index, model, inputs[missing])
        known |= wanted

    def _turn(self, batch: Batch[Walker], rows: Array, gradient: Array, shortfall: Array) -> Array:
        """Head for the nearest boundary after a crossing. Returns the rows whose gradient holds."""
        walker, serves = batch.state, np.ones(len(gradient), bool)
        if not len(rows):
            return serves
        directions, before = self._directions(batch, rows), walker.weights[rows]
        choice = np.where(self._steerable(directions), directions.shortfall, np.inf).argmin(axis=1)
        walker.follow(rows, directions, choice)
        walker.crossings[rows] += 1
        walker.stalls[rows], walker.least_shortfall[rows] = 0, np.inf
        turned_back = ~any_in_row(walker.weights[rows] != -before)
        gradient[rows[turned_back]] *= -1
        shortfall[rows] = directions.shortfall[np.arange(len(rows)), choice]
        serves[rows] = turned_back | ~any_in_row(walker.weights[rows] != before)
        return serves

    def _move(
        self, batch: Batch[Walker], rows: Array, inputs: Array, gradient: Array, shortfall: Array
    ) -> Array:
        """Take a step. Returns which seeds will not arrive in their direction."""
        walker, stuck = batch.state, np.zeros(len(batch), bool)
        if not len(rows):
            return stuck
        shortfall, steps = shortfall[rows], walker.steps[rows]
        gain = self._gain_to_ask(walker, rows, shortfall)
        pace = np.maximum(0.2, 2 / (2 + steps))
        move = self.constraint.reach(
            batch.seeds[rows], inputs[rows], gradient[rows], gain, pace, self.rng
        )
        batch.inputs[rows] = move.inputs
        promised = np.minimum(gain, pace * move.available)
        walker.hopeful[rows] = self._costly & (_HOPE * shortfall < promised)
        self._note_promises(walker.weights[rows[steps == 0]], move.available[steps == 0])

        progress = shortfall < (1 - _LEAST_PROGRESS) * walker.least_shortfall[rows]
        walker.stalls[rows] = np.where(progress, 0, walker.stalls[rows] + 1)
        walker.least_shortfall[rows] = np.minimum(walker.least_shortfall[rows], shortfall)
        walker.steps[rows] += 1
        walker.had_gradient[rows] |= any_in_row(gradient[rows] != 0)
        too_far = shortfall * (1 + _DOUBT * steps) > _OPTIMISM * move.available
        # With room to spare, slow progress is no sign that the budget is too small.
        patience = np.where(shortfall < move.available / 5, 4 * _PATIENCE, _PATIENCE)
        stuck[rows] = too_far | (move.available <= 0) | (walker.stalls[rows] >= patience)
        return stuck

    def _gain_to_ask(self, walker: Walker, rows: Array, shortfall: Array) -> Array:
        """Somewhat over the shortfall at first; after a crossing, ever nearer the boundary."""
        crossings = walker.crossings[rows]
        slack = self.oracle.safety * (2 + 100 * self.rng.random(len(rows)) / (1 + crossings))
        # A step that did not halve the shortfall promised too much, so the next asks for more.
        fell_short = (shortfall > walker.last_shortfall[rows] / 2) & (walker.steps[rows] > 0)
        overshoot = walker.overshoot[rows] * np.where(fell_short, 1.5, 0.7)
        overshoot = np.clip(overshoot, 1.15, _MOST_OVERSHOOT)
        overshoot[walker.bold[rows]] = _BOLD_OVERSHOOT
        walker.overshoot[rows], walker.last_shortfall[rows] = overshoot, shortfall
        if not self.constraint.reversible:
            return shortfall + slack / 10
        return shortfall * np.where(crossings, 1, overshoot) + slack

    def _note_promises(self, weights: Array, available: Array) -> None:
        for index, earlier in enumerate(self._promises):
            gains = available[weights[:, index].any(axis=1)]
            self._promises[index] = np.concatenate([earlier, gains])[-_PROMISES_KEPT:]

    def _start_again(self, batch: Batch[Walker], rows: Array) -> Array:
        """Go back to the seed, in its cheapest untried direction. Returns the rows with none."""
        if not len(rows):
            return rows
        walker = batch.state
        batch.inputs[rows], walker.scores[rows] = batch.seeds[rows], batch.scores_by_seed[rows]
        directions = self._directions(batch, rows)
        usual = np.array([np.median(p) if len(p) >= 32 else np.inf for p in self._promises])
        # Shortfalls are compared in units of what each model usually gives, once all are known.
        unit = np.maximum(usual, 1e-30) if np.isfinite(usual[self._has_gradient]).all() else 1
        cost = directions.shortfall * np.where(directions.models, self._costs / unit, 0).max(axis=2)
        reach = _OPTIMISM * np.where(directions.models, usual, 0).max(axis=2)
        # A new seed gets one try, however far its nearest boundary seems.
        new = ~any_in_row(walker.weights[rows] != 0)
        worth_trying = ~walker.tried[rows] & ((directions.shortfall <= reach) | new[:, None])
        choice = np.where(worth_trying, cost, np.inf).argmin(axis=1)
        walker.follow(rows, directions, choice)
        walker.tried[rows, choice] = True
        for counter in (walker.steps, walker.stalls, walker.crossings, walker.overshoot):
            counter[rows] = 0
        walker.hopeful[rows] = False
        walker.least_shortfall[rows] = np.inf
        return rows[~worth_trying.any(axis=1)]
