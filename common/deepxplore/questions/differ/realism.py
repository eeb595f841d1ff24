"""Marks the pictures that a change has visibly spoilt: faded, grainy, or far too bright or dark.

No model is asked, so the mark says nothing of whether one failed. No pixel is compared with the
same pixel of the seed, so a picture that has only moved is not marked. Each measure can only grow
along seed + t * change, so a milder change is never marked where a stronger one is not.
"""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Array, flat
from ...judging.batch import Outcome
from ...spaces import Space

_LEAST_CONTRAST_KEPT = 0.5
# These three are shares of the range of values.
_UNSEEN_CONTRAST = 4 / 255
_MOST_ADDED_GRAIN = 20 / 255
_MOST_BRIGHTNESS_SHIFT = 1 / 3
_BLOCK_SIDE, _FEWEST_BLOCKS_A_SIDE = 4, 7


def mark(space: Space, outcomes: Sequence[Outcome]) -> None:
    if found := [outcome for outcome in outcomes if outcome.finding is not None]:
        seeds = np.array([outcome.seed for outcome in found])
        marks = spoilt(space, seeds, np.array([outcome.finding for outcome in found]))
        for outcome, marked in zip(found, marks.tolist(), strict=True):
            outcome.facts["outside_data"] = marked


def spoilt(space: Space, seeds: Array, inputs: Array) -> Array:
    """For each picture, whether it looks faded, grainy or wrongly lit beside its seed."""
    span = np.maximum(np.subtract(space.high, space.low), 1e-30, dtype=np.float32)
    shape = (len(seeds), *space.shape[:2], -1)
    before, after = (seeds / span).reshape(shape), (inputs / span).reshape(shape)
    grainy = _grain(after) - _grain(before) > _MOST_ADDED_GRAIN
    before, after = _blocks(before), _blocks(after)
    relit = np.abs(flat(after - before).mean(axis=1)) > _MOST_BRIGHTNESS_SHIFT
    return grainy | relit | _faded(before, after)


def _grain(pictures: Array) -> Array:
    """The mean difference between neighbouring pixels, which a few pixels hardly sway."""
    steps = (flat(np.abs(np.diff(pictures, axis=axis))) for axis in (1, 2))
    return np.mean([step.sum(axis=1) / max(step.shape[1], 1) for step in steps], axis=0)


def _blocks(pictures: Array) -> Array:
    """Means over small squares, in which shapes survive and noise cancels out."""
    height, width = pictures.shape[1:3]
    side = int(np.clip(min(height, width) // _FEWEST_BLOCKS_A_SIDE, 1, _BLOCK_SIDE))
    whole = pictures[:, : height - height % side, : width - width % side]
    rows = np.mean([whole[:, start::side] for start in range(side)], axis=0)
    return np.mean([rows[:, :, start::side] for start in range(side)], axis=0)


def _faded(before: Array, after: Array) -> Array:
    """Whether contrast is lost anywhere on the way: past grey it returns, as in a negative."""
    seed, end = (flat(part - part.mean(axis=(1, 2), keepdims=True)) for part in (before, after))
    change = end - seed
    faintest_at = -(seed * change).sum(axis=1) / np.maximum((change**2).sum(axis=1), 1e-30)
    least = (seed + faintest_at.clip(0, 1)[:, None] * change).std(axis=1)
    contrast = seed.std(axis=1)
    return (least < _LEAST_CONTRAST_KEPT * contrast) & (contrast - least > _UNSEEN_CONTRAST)
