"""Splits the seeds, and scores copies on a part of them as `check` would."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..models.base import Model
from ..questions.check.cost import counts_signal
from ..questions.check.outputs import AMPLIFICATIONS, Compared, Signal, compare
from ..readers.seeds import digest
from ..spec import Setup

FEWEST_SEEDS, USUAL_SEEDS = 32, 1000
# How far a recipe must stay within what is allowed, so that it holds on other seeds too.
_MARGIN_ON_ANSWERS, _MARGIN_ON_SIGNAL, _STANDARD_ERRORS = 0.7, 0.8, 1.64


def split_seeds(setup: Setup, most: int | None) -> tuple[Array, Array]:
    """Those to tune on, and as many others to measure on. A repeated seed counts once."""
    seeds, distinct = setup.schedule.seeds, dict[str, Array]()
    for position in np.random.default_rng(setup.spec.random_seed).permutation(len(seeds)):
        if len(distinct) == (most or USUAL_SEEDS):
            break
        for values in seeds.select([position]).batches(1):
            distinct[digest(values)] = values
    if len(distinct) < FEWEST_SEEDS:
        raise InputError(
            f"Only {len(distinct)} different seeds are read from {seeds.source}. A repair tunes on "
            f"one half and measures on the other. Give at least {FEWEST_SEEDS}, and better 200."
        )
    inputs = np.concatenate([*distinct.values()])
    return inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]


@dataclass(frozen=True)
class Score:
    """`signal_lost` is None for classifiers, and where the user says what equal values are."""

    seeds: Compared
    signal_lost: float | None
    has_boundaries: bool

    @property
    def agreement(self) -> float:
        return float(self.seeds.equal.mean())

    @property
    def error(self) -> float:
        """Steadier than the agreement, so it orders recipes and layers."""
        failures = int((self.seeds.failed[:, 1] & ~self.seeds.failed[:, 0]).sum())
        return max(self.seeds.relative_error, self.signal_lost or 0) + failures

    @property
    def _expected_changes(self) -> float:
        """Errors k times as large change about k times as many answers, which steadies a count."""
        if not self.has_boundaries:
            return 1 - self.agreement
        amplified = float(self.seeds.changes_amplified[:, 0].mean())
        return (1 - self.agreement + amplified) / (1 + AMPLIFICATIONS[0])

    def reaches(self, least: float) -> bool:
        """Likely, and with some room."""
        allowed = 1 - least + 1e-9
        share = max(self._expected_changes / _MARGIN_ON_ANSWERS, 1 - self.agreement)
        return max(share, (self.signal_lost or 0) / _MARGIN_ON_SIGNAL) <= allowed

    def surely_reaches(self, least: float) -> bool:
        """With room for the chance in another sample of this size."""
        chance = _STANDARD_ERRORS * math.sqrt(self._expected_changes / len(self.seeds.equal))
        return self.reaches(least) and self._expected_changes + chance <= 1 - least + 1e-9


class _Recorded(Model):
    """The source's scores on one batch, so that it runs once for all recipes."""

    def __init__(self, source: Model, inputs: Array) -> None:
        self._scores, self._hash = source.scores(inputs, alone=True), source.fingerprint()

    def scores(self, inputs: Array, *, alone: bool = False) -> Array:
        return self._scores

    def fingerprint(self) -> str:
        return self._hash


class Scorer:
    def __init__(self, setup: Setup, inputs: Array) -> None:
        source, self._oracle = setup.problem.models[0], setup.problem.oracle
        self._source, self._inputs = _Recorded(source, inputs), inputs
        self._heads = source.spec.heads
        self._counts_signal = counts_signal(setup)

    def __call__(self, copy: Model) -> Score:
        signal = Signal(self._heads)
        compared = compare([self._source, copy], self._oracle, [self._inputs], signal)
        lost = signal.lost if self._counts_signal else None
        return Score(compared, lost, self._oracle.decides_at_boundaries)
