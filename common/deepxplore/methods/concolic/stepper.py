"""Chooses which test to move towards which neuron. A task of the loop is one such attempt."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ...constraints import Constraint
from ...core import reasons
from ...core.arrays import Array, Generator, any_in_row, flat
from ...judging.batch import Batch, Outcome, Rows, join
from ...judging.claims.new_coverage import SAFETY, Sides
from ...judging.gate import Gate
from ...judging.tracker import Tracker
from ...models.piecewise.bounds import bounds_over_boxes
from ..base import PROPOSE, Past, Stepper
from .solver import Flip
from .suite import Suite, Test
from .targets import Targets
from .tools import TRIES, Attempt, Tool, ascend

_NAMES = {"ascend": "gradient", "solve": "solver", "pixels": "pixels"}
_ASCENTS_AT_ONCE, _ASCENTS_AT_A_SITE, _OTHERS_AT_ONCE = 256, 32, 64
_TURN_SECONDS, _PROOF_SECONDS = 2.0, 60.0


@dataclass
class Tried(Rows):
    """The cell, the test that it was tried from, and the tool, each by its place."""

    cell: Array
    test: Array
    tool: Array


class Attempts(Stepper[Tried]):
    """Attempts are made as a batch is put together, so that a slow one just makes it shorter."""

    moves_first = True

    def __init__(
        self,
        targets: Targets,
        tools: Sequence[Tool],
        reach: Constraint,
        steps: int,
        seconds: float,
        gate: Gate,
        tracker: Tracker,
        rng: Generator,
    ) -> None:
        """`reach` says how far a test may lie from its seed, or in a chain from its parent."""
        super().__init__(gate, tracker, rng)
        self._targets, self._tools, self._reach = targets, tools, reach
        self._steps, self._seconds, self._view = steps, seconds, self.models[0].neurons.piecewise()
        self._suite = Suite(self._view, targets)
        self._tries = np.zeros((len(tools), len(targets.cells.neuron)), int)
        self._names = [_NAMES[own.__name__] for own in tools]
        starts = zip(self._view.layers, self._view.starts, strict=False)
        self._sites = np.concatenate([own.sites + start for own, start in starts])[
            targets.cells.neuron
        ]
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
        """Of the first tries at the cells that the seeds left open."""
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
            new = [Test(own, len(tests) + at, None) for at, own in enumerate(inputs)]
            self._suite.add(new, values[0], np.flatnonzero(self._open))
            self._seed_tasks += tasks
            self._seed_scores += [*scores.swapaxes(0, 1)]
        if tests:
            seconds = min(_PROOF_SECONDS, (time_limit or np.inf) / 2)
            self._prove(np.stack([own.input for own in tests]), seconds)
        self._open_at_first = int(
            (~self.tracker.seeds[0].covered.ravel() & ~self._unreachable).sum()
        )
        while found := [*islice(past.findings, 64)]:
            self._add([Test(own, places[line["seed"]], line["visit"]) for line, own in found])
        for line in (own for own in past.misses if "cell" in own):
            self._tries[self._names.index(line["via"]), line["cell"]] += 1

    def _prove(self, seeds: Array, seconds: float) -> None:
        low, high = (flat(own) for own in self.constraint.bounds(seeds))
        self._unreachable[:] = self._targets.out_of_reach(
            *bounds_over_boxes(self._view, low, high, seconds)
        )

    def _add(self, tests: list[Test]) -> None:
        values = self._view.values(np.stack([own.input for own in tests]))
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
            if self._tools[tool] is not ascend:
                yield from ((tool, own) for own in due[: min(most, _OTHERS_AT_ONCE), None])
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
        starts = np.stack([own.input for own in tests])
        seeds = np.stack([suite.tests[own.seed].input for own in tests])
        centres = seeds if self._reach is self.constraint else starts
        sides = self._targets.sides(
            cells, self._view.values(starts) if self._targets.flips else starts
        )
        neurons, results = np.unique(sides.neuron, return_inverse=True)
        cone = self._view.cone(neurons)
        low, high = (flat(own)[:, cone.field].T for own in self._reach.bounds(centres))
        grid, scale = (
            np.broadcast_to(own, space.shape).ravel()[cone.field]
            for own in (space.grid, space.scale)
        )
        attempt = Attempt(
            cone,
            results,
            sides.sign,
            sides.sign * sides.bound + 2 * SAFETY * (1 + np.abs(sides.bound)),
            flat(starts)[:, cone.field].T,
            low,
            high,
            grid,
            scale,
            int(self._reach.epsilon or 0) - flat(starts != centres).sum(axis=1),
            self._flip(cone.kept, sides),
            self._steps,
            self._seconds,
            self.rng,
        )
        scores = np.stack([self._seed_scores[own.seed] for own in tests], axis=1)
        batch: Batch[Tried] = Batch.start(cells, seeds, scores)
        batch.inputs, batch.goal = starts.copy(), sides
        batch.state = Tried(cells, suite.nearest[cells], np.full(len(cells), tool))
        if len(cone.field):
            found = self._tools[tool](attempt)
            reached = (
                sides.sign * cone.outputs(found)[results, np.arange(len(cells))] > attempt.goals
            )
            flat(batch.inputs)[np.ix_(reached, cone.field)] = found.T[reached]
        return batch

    def _flip(self, kept: dict[int, Array], sides: Sides) -> Flip | None:
        if sides.condition is None:
            return None
        layer, own = self._view.locate(sides.condition[0])
        kinks = {
            self._view.locate(at)[0].kink or 0 for at in self._view.conditions(sides.neuron[0])
        }
        return Flip([*kinks], layer.kink or 0, int(np.searchsorted(kept[layer.kink or 0], own)))

    def step(self, batch: Batch[Tried]) -> Array:
        """Proposes the attempts that worked, unless an earlier one of them does their work too."""
        verdicts = np.full(len(batch), reasons.NOT_COVERED, object)
        starts = np.stack([self._suite.tests[at].input for at in batch.state.test])
        waiting = np.flatnonzero(any_in_row(batch.inputs != starts))
        spoilt = self.gate.washed_out(batch.seeds[waiting], batch.inputs[waiting])
        verdicts[waiting[spoilt]], waiting = reasons.WASHED_OUT, waiting[~spoilt]
        while len(waiting):
            row, waiting = waiting[0], waiting[1:]
            verdicts[row] = PROPOSE
            if len(waiting) and not self._targets.flips:
                [covered] = batch.goal[waiting].reached(
                    self._view.values(batch.inputs[row, None]), SAFETY
                )
                verdicts[waiting[covered]], waiting = reasons.COVERED_MEANWHILE, waiting[~covered]
        return verdicts

    def learn(self, outcomes: Sequence[Outcome]) -> None:
        tests = []
        for outcome in outcomes:
            tried = self._under_way.pop(outcome.task)
            parent = self._suite.tests[int(tried.test)]
            outcome.seed_task = self._seed_tasks[parent.seed]
            outcome.facts.update(
                cell=int(tried.cell), via=self._names[int(tried.tool)], parent=parent.visit
            )
            if outcome.finding is not None:
                tests.append(Test(outcome.finding, parent.seed, outcome.task))
        if tests:
            self._add(tests)
