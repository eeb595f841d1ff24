"""Chooses the precision in which a model steers, by timing passes that are made anyway."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from ..core.errors import log
from .adapters.engines.base import Engine

# Shorter runs would not earn back the trial, and stay exactly repeatable.
_SECONDS_BEFORE_TRIAL = 20.0
_TRIAL_PASSES = 3
_LEAST_GAIN = 1.25


class Precision:
    """Some processors have bfloat16, and are slower with it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._seconds, self._rows = 0.0, 0
        self._trials: list[float] = []
        self._rough: bool | None = None

    @contextmanager
    def chosen(self, engine: Engine, rows: int) -> Iterator[bool]:
        """Yields whether the pass inside is in bfloat16."""
        due = self._rows > 0 and self._seconds >= _SECONDS_BEFORE_TRIAL
        rough = due and engine.has_bfloat16 if self._rough is None else self._rough
        began = time.perf_counter()
        with engine.in_bfloat16() if rough else nullcontext():
            yield rough
        seconds = time.perf_counter() - began
        if not rough:
            self._seconds, self._rows = self._seconds + seconds, self._rows + rows
        elif self._rough is None:
            self._trials.append(seconds / rows)
            self._decide()

    def _decide(self) -> None:
        if len(self._trials) == _TRIAL_PASSES:
            gain = self._seconds / self._rows / min(self._trials)  # The first pass also compiles.
            self._rough = gain >= _LEAST_GAIN
            if self._rough:
                log.info("%s steers in bfloat16, which is %.1f times as fast.", self._name, gain)

    def give_up(self) -> None:
        self._rough = False
