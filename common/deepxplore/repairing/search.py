"""Looks for the cheapest recipe that reaches an agreement, on the seeds that are for tuning."""

from bisect import bisect_left
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.errors import brief, log
from ..models.adapters.quantiser import Recipe
from ..spec import Setup
from .record import size_text
from .scoring import Score, Scorer
from .workshop import Workshop, file_size

# A copy that grows no more than this is taken at once, since later families run slower.
_SMALL_GROWTH = 1.25
# How many seeds calibrate, and how many rank the layers. Large inputs, which are slow, get fewer.
_CALIBRATING, _RANKING, _VALUES = (32, 128), (6, 128), 2**18
_MOST_PROBES, _FIRST_GROUPS = 32, 8


class Trial(NamedTuple):
    recipe: Recipe
    path: Path
    size: int
    score: Score


class _Group(NamedTuple):
    """Layers, the power of the outputs' error if only they are rounded, and the bytes it saves."""

    layers: list[str]
    effect: float
    saving: int


def _closest(trials: list[Trial]) -> Trial | None:
    return min(trials, key=lambda trial: trial.score.error, default=None)


class Search:
    """Attributes:
    failures: Why each recipe that the converter or the runtime refused did not work.
    """

    def __init__(self, setup: Setup, workshop: Workshop, seeds: Array, least: float) -> None:
        self._workshop, self._quantiser, self._least = workshop, workshop.quantiser, least
        self._score = Scorer(setup, seeds)
        # Half stay out of the calibration, so that a range that is too narrow shows.
        count = _VALUES // seeds[0].size
        calibrating = seeds[: len(seeds) // 2][: np.clip(count, *_CALIBRATING)]
        self.calibration = workshop.save_calibration("calibration", calibrating)
        few = calibrating[: np.clip(count, *_RANKING)]
        self._few, self._score_on_few = workshop.save_calibration("few", few), Scorer(setup, few)
        size, self._float_size = file_size(setup.problem.models[1]), file_size(workshop.unrounded)
        self._small = _SMALL_GROWTH * size
        # A file that is nearer to the float model's size than to the copy's is no repair.
        self._largest = max(self._small, (size + self._float_size) / 2)
        self._trials: list[Trial] = []
        self.failures: list[str] = []

    def run(self) -> Trial | None:
        """If none reaches the agreement, the one with the least error."""
        ranked = []
        for family in self._quantiser.families:
            start = len(self._trials)
            if not any(map(self._try, family)) and (base := _closest(self._trials[start:])):
                ranked.append((base, self._ranked(base)))
                self._leave_in_float(*ranked[-1], self._small)
            if best := self._best(self._small):
                return best
        for base, groups in ranked:
            best = self._best(self._largest)
            self._leave_in_float(base, groups, best.size if best else self._largest)
        fitting = [trial for trial in self._trials if trial.size <= self._largest]
        return self._best(self._largest) or _closest(fitting)

    def _best(self, size: float) -> Trial | None:
        """The smallest that is sure to reach the agreement, or else the closest that is likely."""
        likely = [t for t in self._trials if t.size <= size and t.score.reaches(self._least)]
        sure = [trial for trial in likely if trial.score.surely_reaches(self._least)]
        return min(sure, key=lambda trial: trial.size) if sure else _closest(likely)

    def _try(self, recipe: Recipe) -> bool:
        path = self._workshop.folder / f"{len(self._trials)}{self._workshop.suffix}"
        try:
            self._quantiser.write(recipe, path, self.calibration)
            score = self._score(self._workshop.open(path))
        except Exception as error:  # Not every operator has a kernel for every number format.
            self.failures.append(f"Could not make {recipe}: {brief(error)}.")
            return False
        self._trials.append(trial := Trial(recipe, path, path.stat().st_size, score))
        log.info("Tried %s: %.1f%% equal, %s", recipe, 100 * score.agreement, size_text(trial.size))
        return score.surely_reaches(self._least)

    def _leave_in_float(self, base: Trial, groups: list[_Group], size: float) -> None:
        """First as many as fit in this size, and then the fewest of those that are enough."""
        fitting, room = [], size - base.size
        for group in groups[:-1]:
            if group.saving <= room:
                fitting.append(group)
                room -= group.saving

        def is_enough(count: int) -> bool:
            layers = tuple(layer for group in fitting[:count] for layer in group.layers)
            return self._try(replace(base.recipe, in_float=layers))

        if fitting and is_enough(len(fitting)):
            bisect_left(range(1, len(fitting)), True, key=is_enough)

    def _ranked(self, base: Trial) -> list[_Group]:
        try:
            return self._rank(base) if base.recipe.selective else []
        except Exception as error:
            self.failures.append(f"Could not rank the layers of {base.recipe}: {brief(error)}.")
            return []

    def _rank(self, base: Trial) -> list[_Group]:
        """By their effect on the outputs, for the bytes that they would take in float.

        Each measurement takes a conversion. So a deep model is measured in runs of layers, and
        only the runs that matter most are split further.
        """
        layers = self._quantiser.layers(base.recipe, base.path)
        if len(layers) < 2:
            return []
        path = self._workshop.folder / f"probe{self._workshop.suffix}"
        log.info("Ranking %d layers by their effect on the outputs", len(layers))

        def measure(rounded: list[str], parts: int) -> list[_Group]:
            groups = []
            for part in np.array_split(np.array(rounded, object), parts):
                others = tuple(layer for layer in layers if layer not in part)
                self._quantiser.write(replace(base.recipe, in_float=others), path, self._few)
                error = self._score_on_few(self._workshop.open(path)).error
                saving = max(self._float_size - path.stat().st_size, 0)
                groups.append(_Group(part.tolist(), error**2, saving))
            return groups

        groups = measure(layers, len(layers) if len(layers) <= _MOST_PROBES else _FIRST_GROUPS)
        for _ in range((_MOST_PROBES - len(groups)) // 2):
            if runs := [group for group in groups if len(group.layers) > 1]:
                groups.remove(worst := max(runs, key=lambda group: group.effect))
                groups += measure(worst.layers, 2)
        # A layer in float costs time even if it has no weights.
        upkeep = base.size / len(layers)
        return sorted(groups, key=lambda g: -g.effect / (g.saving + upkeep * len(g.layers)))
