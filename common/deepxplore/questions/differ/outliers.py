"""A heuristic for findings that lie outside the data, after Dola et al., ICSE 2021.

They ask a generative model whether an input is like the training data. We ask whether it is much
further from the seeds than a seed is from the other seeds, in any of a few groups of features.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...judging.batch import Outcome
from ...models.base import Model
from ...readers.seeds import Seeds
from ...spaces import Space

FEWEST_SEEDS, _USUAL_SEEDS, _MOST_SEEDS = 20, 50, 256
_SHARE_INSIDE = 0.96
_NEIGHBOURS = 3
_LAYERS = 4
_MOST_FEATURES = 2048
_SCALES = 4


def _detail(space: Space, pictures: Array) -> Array:
    """How much neighbouring pixels differ at each scale, which tells blanks and noise apart."""
    grey = (pictures - space.low) / np.maximum(np.subtract(space.high, space.low), 1e-30)
    grey = grey.reshape(*grey.shape[:3], -1).mean(axis=3)
    energies: list[Any] = []
    while len(energies) < _SCALES and min(grey.shape[1:]) > 1:
        energies.append(sum(np.abs(np.diff(grey, axis=at)).mean(axis=(1, 2)) for at in (1, 2)))
        even = grey[:, : grey.shape[1] // 2 * 2, : grey.shape[2] // 2 * 2]
        grey = sum(even[:, row::2, column::2] for row in (0, 1) for column in (0, 1)) / 4
    logarithms = np.log(np.reshape(energies, (-1, len(pictures))).T + 1e-4)
    return np.hstack([logarithms, np.diff(logarithms, axis=1)])


class Outliers:
    def __init__(self, model: Model, space: Space, batches: Sequence[Array]) -> None:
        self._model, self._space = model, space
        groups = [
            np.concatenate(pieces) for pieces in zip(*map(self._features, batches), strict=True)
        ]
        # A feature that hardly varies must not outweigh the others.
        self._units = [group.std(axis=0) + group.std(axis=0).mean() / 2 + 1e-12 for group in groups]
        self._seeds = [group / unit for group, unit in zip(groups, self._units, strict=True)]
        held_out = self._distances(groups, skip=1)
        self._usual = np.maximum(np.median(held_out, axis=0), 1e-6)
        ranked = np.sort((held_out / self._usual).max(axis=1))
        self._limit = ranked[min(math.ceil(_SHARE_INSIDE * (len(ranked) + 1)), len(ranked)) - 1]

    @classmethod
    def calibrated(cls, models: Sequence[Model], seeds: Seeds, searched: int) -> "Outliers | None":
        """On the smallest model that shows its layers. None if there is too little to go by."""
        count = min(len(seeds), max(_USUAL_SEEDS, min(searched, _MOST_SEEDS)))
        if count < FEWEST_SEEDS:
            return None
        model = min(
            models,
            key=lambda candidate: sum(candidate.neurons.layers("position").values()) or math.inf,
        )
        if not (model.neurons.layers() or seeds.space.is_picture):  # A few scores say too little.
            return None
        chosen = seeds.select(np.linspace(0, len(seeds) - 1, count).round().astype(int))
        batches = [*chosen.batches(max(16, 2**18 // seeds.space.size))]
        return cls(model, seeds.space, batches) if sum(map(len, batches)) >= FEWEST_SEEDS else None

    def _features(self, inputs: Array) -> list[Array]:
        scores, neurons = self._model.neurons.measure(inputs)
        layers = np.split(
            neurons, np.cumsum([*self._model.neurons.layers().values()], dtype=int)[:-1], 1
        )
        chosen = np.unique(np.linspace(0, len(layers) - 1, _LAYERS).round().astype(int))
        groups = [layers[at] for at in chosen] if neurons.size else [scores]
        if self._space.is_picture:
            groups.append(_detail(self._space, inputs))
        return [
            np.where(np.isfinite(group), group, 0.0)[
                :, :: math.ceil(group.shape[1] / _MOST_FEATURES)
            ]
            for group in groups
            if group.shape[1]
        ]

    def _distances(self, groups: Sequence[Array], skip: int = 0) -> Array:
        """[inputs, groups]: the mean distance to the nearest seeds."""
        from scipy.spatial.distance import cdist

        each = (
            np.sort(cdist(group / unit, seeds), axis=1)[:, skip : skip + _NEIGHBOURS].mean(axis=1)
            for group, unit, seeds in zip(groups, self._units, self._seeds, strict=True)
        )
        return np.column_stack([*each])

    def outside(self, inputs: Array) -> Array:
        return (self._distances(self._features(inputs)) / self._usual).max(axis=1) > self._limit

    def mark(self, outcomes: Sequence[Outcome]) -> None:
        if found := [
            (outcome.facts, outcome.finding) for outcome in outcomes if outcome.finding is not None
        ]:
            marks = self.outside(np.stack([finding for _, finding in found]))
            for (facts, _), mark in zip(found, marks.tolist(), strict=True):
                facts["outside_data"] = mark
