"""Starts workers, replaces those that die, and stops them."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, brief, log
from ..models.built import recipe
from ..search.problem import Problem
from .hardware import Hardware
from .pickling import pickled
from .session import connected
from .worker import Job, Progress, Worker

_MOST_FAILED_STARTS = 3
_START_SECONDS = 600


@dataclass(eq=False)
class Member:
    """The driver's view of one worker.

    Attributes:
        call: The answer that it owes, if any.
        tasks: What it was given, and has not finished.
        room: How many more seeds it would like, or None while it loads.
    """

    actor: Any
    call: Any
    tasks: set[int] = field(default_factory=set)
    room: int | None = None


def share_out(nodes: list[dict[str, float]], hardware: Hardware) -> tuple[int, float, int]:
    """The number of workers, and the cores and GPUs of each, given each node's resources."""
    gpus = 0 if hardware.device == "cpu" else int(sum(node.get("GPU", 0) for node in nodes))
    count = hardware.workers or gpus or sum("CPU" in node for node in nodes) or 1
    if count > gpus and (gpus or hardware.device == "gpu"):
        raise InputError(
            f"Each worker needs a GPU, and Ray has {gpus} for {count}. Lower --workers, or use "
            "--device cpu."
        )
    if gpus:
        cores = min(node.get("CPU", 0) / node["GPU"] for node in nodes if node.get("GPU"))
    else:
        sizes = [node.get("CPU", 0) for node in nodes]
        # The largest equal share with which all workers fit.
        shares = (size / parts for size in sizes for parts in range(1, count + 1) if size)
        fitting = (share for share in shares if sum(int(s / share + 1e-6) for s in sizes) >= count)
        cores = max(fitting, default=1)
    return count, math.floor(cores) or math.floor(cores * 1000) / 1000, int(gpus > 0)


class Pool:
    def __init__(
        self, ray: Any, problem: Problem, sample: Array, hardware: Hardware, seed: int
    ) -> None:
        self._ray = ray
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        self.size, cores, gpus = share_out(nodes, hardware)
        self.device = "cpu"
        self._actor = ray.remote(num_cpus=cores, num_gpus=gpus)(Worker)
        without_models, space = replace(problem, models=()), problem.constraint.space
        job = Job(
            pickled("The constraint, oracle or criterion", lambda: without_models),
            {
                m.name: pickled(f"Model {m.name}", partial(recipe, m, space, sample))
                for m in problem.models
            },
            sample,
            [model.scores(sample, alone=True) for model in problem.models],
            "cpu" if hardware.device == "auto" and not gpus else hardware.device,
            max(1, int(cores)),
        )
        self._job = ray.put(job)
        self._failed_starts = 0
        self._last_ready = time.monotonic()
        self.members: list[Member] = []
        self._rng = np.random.default_rng([seed, 2])

    def fill(self, halvings: int = 0) -> None:
        """Start the workers that are missing, with their batch halved this many times."""
        for rng in self._rng.spawn(self.size - len(self.members)):
            actor = self._actor.remote()
            self.members.append(Member(actor, actor.load.remote(self._job, rng, halvings)))

    def remove(self, member: Member) -> None:
        self.members.remove(member)
        self._ray.kill(member.actor)

    def answering(self) -> list[Member]:
        """The workers whose answer, or death, is in. Waits up to a second for one."""
        if any(member.room is not None for member in self.members):
            self._last_ready = time.monotonic()
        elif time.monotonic() > self._last_ready + _START_SECONDS:
            raise InputError(
                f"No worker started within {_START_SECONDS} seconds. See `ray status` for what "
                "holds the cluster's resources."
            )
        calls = {member.call: member for member in self.members if member.call is not None}
        if not calls or not self._ray.wait([*calls], timeout=1)[0]:
            return []
        return [
            calls[call] for call in self._ray.wait([*calls], num_returns=len(calls), timeout=0)[0]
        ]

    def answer(self, member: Member) -> Progress | None:
        """Waits for what the worker owes. If it has died instead, it is removed."""
        errors = self._ray.exceptions
        try:
            progress: Progress = self._ray.get(member.call)
        except errors.RayTaskError as error:
            if isinstance(error.cause, InputError):
                raise error.cause from None
            raise
        except errors.RayError as error:
            self.remove(member)
            self._note_death(member, error)
            return None
        if member.room is None:
            self._failed_starts = 0
        member.call, member.room, self.device = None, progress.room, progress.device
        return progress

    def _note_death(self, member: Member, error: Exception) -> None:
        self._failed_starts += member.room is None
        if self._failed_starts >= _MOST_FAILED_STARTS * self.size:
            raise InputError(
                f"Workers die before they have loaded the models ({brief(error)}). Check that "
                "every node has deepxplore installed, and memory enough."
            ) from error
        log.warning("A worker died. Its %d unfinished seeds go to others.", len(member.tasks))


@contextmanager
def open_pool(problem: Problem, sample: Array, hardware: Hardware, seed: int) -> Iterator[Pool]:
    """Yields once a worker has the models, so that a model that cannot travel leaves no folder."""
    with connected(hardware.ray_address) as ray:
        pool = Pool(ray, problem, sample, hardware, seed)
        try:
            pool.fill()
            while not any(pool.answer(member) for member in pool.answering()):
                pool.fill()
            yield pool
        finally:
            for member in list(pool.members):
                pool.remove(member)
