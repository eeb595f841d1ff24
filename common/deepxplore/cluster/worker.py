"""What runs in a worker: the one search loop, fed with shards of seeds."""

import os
import pickle
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.arrays import Array, Generator
from ..core.devices import Device, hide_gpus
from ..core.errors import InputError, brief
from ..core.tolerances import CLEAR_DIFFERENCE, HALF_PRECISION_ERROR, close
from ..core.version import VERSION
from ..criteria import Criterion
from ..judging.batch import Outcome
from ..judging.tracker import Guidance, Tracker
from ..models.base import Model
from ..search.loop import Search
from .pickling import REMEDY

_TURN_SECONDS = 0.5


@dataclass(frozen=True)
class Job:
    """A search as workers get it. It is unpickled late, since that may import TensorFlow.

    Attributes:
        problem: The pickled `Problem`, without its models.
        recipes: Each model's pickled recipe, by name.
        scores: What the driver's models give for `sample`.
    """

    problem: bytes
    recipes: dict[str, bytes]
    sample: Array
    scores: list[Array]
    device: str | Device
    threads: int
    version: str = VERSION


@dataclass(frozen=True)
class Progress:
    """What a worker did since it last answered.

    Attributes:
        seeds, findings: Neuron values by model index, a batch at a time. The driver adds them to
            its own criteria, so coverage arrives together with the outcomes or not at all.
        room: How many more seeds it would like.
    """

    outcomes: list[Outcome]
    seeds: list[dict[int, Array]]
    findings: list[dict[int, Array]]
    abandoned: dict[int, Array]
    calls: list[int]
    room: int
    device: str


class _Reporting(Tracker):
    def __init__(self, models: Sequence[Model], criteria: Sequence[Criterion | None]) -> None:
        super().__init__(models, criteria)
        self.new_seeds: list[dict[int, Array]] = []
        self.new_findings: list[dict[int, Array]] = []

    def add_seeds(self, values: dict[int, Array]) -> None:
        self.new_seeds.append(values)

    def add_findings(self, values: dict[int, Array], rows: Array | slice = slice(None)) -> None:
        super().add_findings(values, rows)
        self.new_findings.append({index: neurons[rows] for index, neurons in values.items()})


def _rebuild(job: Job, name: str, expected: Array) -> Model:
    try:
        model: Model = pickle.loads(job.recipes[name])(job.device)
    except Exception as error:
        raise InputError(
            f"Model {name} cannot be rebuilt on a worker ({brief(error)}). {REMEDY}"
        ) from error
    share = CLEAR_DIFFERENCE if model.batching.independent else HALF_PRECISION_ERROR
    if not close(model.scores(job.sample, alone=True), expected, share):
        raise InputError(f"Model {name} gives other outputs on a worker than here. {REMEDY}")
    return model


class Worker:
    def load(self, job: Job, rng: Generator, halvings: int) -> Progress:
        if job.version != VERSION:
            raise InputError(
                f"A worker has deepxplore {VERSION}, but this is {job.version}. Install the same "
                "release on every node."
            )
        os.environ["TF_NUM_INTRAOP_THREADS"] = str(job.threads)
        os.environ["TF_NUM_INTEROP_THREADS"] = str(min(job.threads, 2))
        if job.device == "cpu":
            hide_gpus()
        models = [_rebuild(job, *pair) for pair in zip(job.recipes, job.scores, strict=True)]
        problem = replace(pickle.loads(job.problem), models=models)
        self._problem = replace(
            problem, requested_batch_size=max(1, problem.batch_size >> halvings)
        )
        self._tasks: list[int] = []
        self._seeds: dict[int, Array] = {}
        self._tracker = _Reporting(models, problem.criteria)
        self._search = Search(self._problem, self._tasks, self._seeds.pop, self._tracker, rng)
        return self._progress([])

    def advance(self, shard: dict[int, Array], guidance: Guidance, more: bool) -> Progress:
        """Search for a short while. If `more` seeds are to be had, return before running dry."""
        self._seeds.update(shard)
        self._tasks.extend(shard)
        self._tracker.follow(guidance)
        outcomes, deadline = [], time.monotonic() + _TURN_SECONDS
        for turn in self._search:
            outcomes += turn
            if time.monotonic() > deadline or (more and not self._search.backlog):
                break
        return self._progress(outcomes)

    def stop(self, reason: str | None) -> Progress:
        return self._progress(self._search.stop(reason))

    def _progress(self, outcomes: list[Outcome]) -> Progress:
        tracker, models = self._tracker, self._problem.models
        progress = Progress(
            outcomes,
            tracker.new_seeds,
            tracker.new_findings,
            tracker.abandoned,
            [model.batching.calls for model in models],
            self._problem.batch_size - self._search.backlog,
            self._problem.device,
        )
        tracker.new_seeds, tracker.new_findings = [], []
        for model in models:
            model.batching.calls = 0
        return progress
