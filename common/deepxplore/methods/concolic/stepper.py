"""Chooses which test to move towards which neuron. A task of the loop is one such attempt."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from ...constraints import L0, Chain, Linf
from ...core import reasons
from ...core.arrays import Array, Generator, any_in_row, flat
from ...core.tolerances import FLOAT_ERROR
from ...judging.batch import Batch, Outcome, Rows, join
from ...judging.claims.new_coverage import Sides
from ...judging.gate import Gate
from ...judging.tracker import Tracker
from ...models.piecewise.bounds import bounds_over_boxes
from ..base import PROPOSE, Past, Stepper
from .solver import Flip
from .suite import Suite, Test
from .targets import targets_of
from .tools import TOOLS, TRIES, Attempt

if TYPE_CHECKING:
    from . import Concolic

_ASCENTS_AT_ONCE, _ASCENTS_AT_A_SITE, _OTHERS_AT_ONCE = 256, 32, 64
_TURN_SECONDS, _PROOF_SECONDS = 2.0, 60.0


@dataclass
class Tried(Rows):
    """The cell, the test that it was tried from, and the tool, each by its place."""

    cell: Array
    test: Array
    tool: Array


class Attempts(Stepper[Tried]):
    """`begin` makes the attempts, so that slow ones give a shorter batch. `step` judges them."""

    moves_first = True

    def __init__(self, method: "Concolic", gate: Gate, tracker: Tracker, rng: Generator) -> None:
        super().__init__(gate, tracker, rng)
        self._method, self._view = method, self.models[0].neurons.piecewise()
        self._targets = targets = targets_of(tracker.findings[0])
        self._tools = method.tools(targets.flips)
        # How far a test may lie from its seed, or in a chain from its parent.
        self._reach = self.constraint
        if isinstance(chain := self.constraint, Chain):
            self._reach = (L0 if method.norm == "l0" else Linf)(epsilon=chain.link).bind(
                chain.space
            )
        self._suite = Suite(self._view, targets)
        self._tries = np.zeros((len(self._tools), len(targets.cells.neuron)), int)
        self._sites = self._view.sites[targets.cells.neuron]
        self._unreachable = tracker.unreachable[0] = np.zeros(len(self._sites), bool)
        self._open_at_first = 0
        self._seed_tasks: list[int] = []
        self._seed_scores: list[Array] = []
        self._under_way: dict[int, Tried] = {}

    @property
    def _open(self) -> Array:
        return ~self.tracker.findings[0].covered.ravel() & ~self._unreachable

    @property
    def done_share(self) -> float:
        """The share of first tries that are done, at the cells that the seeds left open."""
        left = (self._tries[:, self._open] == 0).sum()
        return float(1 - left / (len(self._tools) * self._open_at_first or 1))

    def take_up(self, past: Past, time_limit: float | None) -> None:
        tests = self._suite.tests
        places: dict[object, int] = {}
        while seeds := [*islice(past.seeds, 64)]:
            tasks, names, inputs = zip(*seeds, strict=True)
            scores, values = self.gate.measure(np.stack(inputs), self.tracker)
            self.tracker.add_seeds(values)
            self.tracker.add_findings(values)  # The seeds are the suite's first tests.
            places |= {name: len(tests) + at for at, name in enumerate(names)}
            new = [Test(seed, len(tests) + at, None) for at, seed in enumerate(inputs)]
            self._suite.add(new, values[0], np.flatnonzero(self._open))
            self._seed_tasks += tasks
            self._seed_scores += [*scores.swapaxes(0, 1)]
        if tests:
            low, high = map(flat, self.constraint.bounds(np.stack([test.input for test in tests])))
            seconds = min(_PROOF_SECONDS, (time_limit or np.inf) / 2)
            least, greatest = bounds_over_boxes(self._view, low, high, seconds)
            self._unreachable[:] = self._targets.out_of_reach(least, greatest)
        left_open = ~self.tracker.seeds[0].covered.ravel() & ~self._unreachable
        self._open_at_first = int(left_open.sum())
        while found := [*islice(past.findings, 64)]:
            self._add(
                [
                    Test(found_input, places[line["seed"]], line["visit"])
                    for line, found_input in found
                ]
            )
        for line in past.misses:
            if "cell" in line:
                self._tries[self._tools.index(line["via"]), line["cell"]] += 1

    def _add(self, tests: list[Test]) -> None:
        values = self._view.values(np.stack([test.input for test in tests]))
        self._suite.add(tests, values, np.flatnonzero(self._open))

    def _groups(self, most: int) -> Iterator[tuple[int, Array]]:
        """A tool and its cells: the least tried, and among those the nearest to being covered.

        A cell is tried again only from a nearer test. Ascents at one site share their cone.
        """
        suite, is_open = self._suite, self._open & np.isfinite(self._suite.nearness)
        for tool, tries in enumerate(self._tries):
            due = np.flatnonzero(is_open & ((tries == 0) | (suite.moved & (tries < TRIES))))
            due = due[np.lexsort((-suite.nearness[due], tries[due]))]
            if not len(due):
                continue
            if self._tools[tool] != "gradient":
                yield from ((tool, cell) for cell in due[: min(most, _OTHERS_AT_ONCE), None])
                return
            room = min(most, _ASCENTS_AT_ONCE)
            while room and len(due):
                here = self._sites[due] == self._sites[due[0]]
                cells, due = due[here][: min(room, _ASCENTS_AT_A_SITE)], due[~here]
                room -= len(cells)
                yield tool, cells
            return

    def begin(self, tasks: Sequence[int]) -> Batch[Tried]:
        deadline, made = time.monotonic() + _TURN_SECONDS, []
        for tool, cells in self._groups(len(tasks)):
            made.append(self._attempt(tool, cells))
            if time.monotonic() > deadline:
                break
        if not made:
            return Batch.start(np.zeros(0, int), np.zeros(0), np.zeros((1, 0, 0)))
        batch = join(made)
        batch.tasks = np.array(tasks[: len(batch)])
        self._under_way |= {task: batch.state[row] for row, task in enumerate(batch.tasks.tolist())}
        return batch

    def _attempt(self, tool: int, cells: Array) -> Batch[Tried]:
        suite, space = self._suite, self.constraint.space
        self._tries[tool, cells] += 1
        suite.moved[cells] = False
        tests = [suite.tests[at] for at in suite.nearest[cells]]
        starts = np.stack([test.input for test in tests])
        seeds = np.stack([suite.tests[test.seed].input for test in tests])
        centres = seeds if self._reach is self.constraint else starts
        sides = self._targets.sides(cells, starts, self._view)
        neurons, results = np.unique(sides.neuron, return_inverse=True)
        cone = self._view.cone(neurons)
        low, high = (flat(end)[:, cone.field].T for end in self._reach.bounds(centres))
        grid = np.broadcast_to(space.grid, space.shape).ravel()[cone.field]
        scale = np.broadcast_to(space.scale, space.shape).ravel()[cone.field]
        attempt = Attempt(
            cone,
            results,
            sides.sign,
            sides.sign * sides.bound + 2 * FLOAT_ERROR * (1 + np.abs(sides.bound)),
            flat(starts)[:, cone.field].T,
            low,
            high,
            grid,
            scale,
            int(self._reach.epsilon or 0) - flat(starts != centres).sum(axis=1),
            self._flip(cone.kept, sides),
            self._method.iterations,
            self._method.solve_limit,
            self.rng,
        )
        scores = np.stack([self._seed_scores[test.seed] for test in tests], axis=1)
        batch: Batch[Tried] = Batch.start(cells, seeds, scores)
        batch.inputs, batch.goal = starts.copy(), sides
        batch.state = Tried(cells, suite.nearest[cells], np.full(len(cells), tool))
        if len(cone.field):
            found = TOOLS[self._tools[tool]](attempt)
            values = cone.outputs(found)[results, np.arange(len(cells))]
            reached = sides.sign * values > attempt.goals
            flat(batch.inputs)[np.ix_(reached, cone.field)] = found.T[reached]
        return batch

    def _flip(self, kept: dict[int, Array], sides: Sides) -> Flip | None:
        if sides.condition is None:
            return None
        layer, place = self._view.locate(sides.condition[0])
        kink, conditions = layer.kink or 0, self._view.conditions(sides.neuron[0])
        kinks = {self._view.locate(neuron)[0].kink or 0 for neuron in conditions}
        return Flip([*kinks], kink, int(np.searchsorted(kept[kink], place)))

    def step(self, batch: Batch[Tried]) -> Array:
        """Proposes the attempts that worked, unless an earlier one covers the same cell."""
        verdicts = np.full(len(batch), reasons.NOT_COVERED, object)
        starts = np.stack([self._suite.tests[at].input for at in batch.state.test])
        waiting = np.flatnonzero(any_in_row(batch.inputs != starts))
        spoilt = self.gate.washed_out(batch.seeds[waiting], batch.inputs[waiting])
        verdicts[waiting[spoilt]], waiting = reasons.WASHED_OUT, waiting[~spoilt]
        while len(waiting):
            row, waiting = waiting[0], waiting[1:]
            verdicts[row] = PROPOSE
            if len(waiting) and not self._targets.flips:
                values = self._view.values(batch.inputs[row, None])
                [covered] = batch.goal[waiting].reached(values, FLOAT_ERROR)
                verdicts[waiting[covered]], waiting = reasons.COVERED_MEANWHILE, waiting[~covered]
        return verdicts

    def learn(self, outcomes: Sequence[Outcome]) -> None:
        tests = []
        for outcome in outcomes:
            tried = self._under_way.pop(outcome.task)
            parent = self._suite.tests[int(tried.test)]
            outcome.seed_task = self._seed_tasks[parent.seed]
            outcome.facts.update(
                cell=int(tried.cell), via=self._tools[int(tried.tool)], parent=parent.visit
            )
            if outcome.finding is not None:
                tests.append(Test(outcome.finding, parent.seed, outcome.task))
        if tests:
            self._add(tests)
