"""Where a run's time goes: seconds and model passes, by phase."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from msgspec import Struct


class Phase(Struct):
    """`passes` counts inputs by model, and then by "forward", "gradient" or "layers"."""

    seconds: float = 0.0
    model_seconds: float = 0.0
    passes: dict[str, dict[str, int]] = {}


class Ledger:
    """Time counts for the innermost phase alone, so that the phases add up to the whole."""

    def __init__(self, earlier: dict[str, Phase]) -> None:
        self.phases, self._name, self._since = earlier, "loading", time.perf_counter()
        self._began = self._since

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._began

    @property
    def current(self) -> Phase:
        return self.phases.setdefault(self._name, Phase())

    def enter(self, name: str) -> str:
        """Returns the phase that it leaves."""
        now, left = time.perf_counter(), self._name
        self.current.seconds += now - self._since
        self._name, self._since = name, now
        return left


_ledger = ContextVar[Ledger | None]("ledger", default=None)


@contextmanager
def keeping(earlier: dict[str, Phase]) -> Iterator[Ledger]:
    token = _ledger.set(ledger := Ledger(earlier))
    try:
        yield ledger
    finally:
        _ledger.reset(token)


@contextmanager
def phase(name: str) -> Iterator[None]:
    ledger = _ledger.get() or Ledger({})
    outer = ledger.enter(name)
    try:
        yield
    finally:
        ledger.enter(outer)


@contextmanager
def passing(model: str, kind: str, inputs: int) -> Iterator[None]:
    """Around a call of a model."""
    entry, began = (_ledger.get() or Ledger({})).current, time.perf_counter()
    if inputs:
        counts = entry.passes.setdefault(model, {})
        counts[kind] = counts.get(kind, 0) + inputs
    try:
        yield
    finally:
        entry.model_seconds += time.perf_counter() - began
