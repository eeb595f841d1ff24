"""The oracle for models that give each pixel a class."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from .base import Head, Oracle, float_error
from .directions import Directions


class _Ranking(NamedTuple):
    """Each pixel's best class, its second best, and the lead of one over the other."""

    top: Array
    rival: Array
    lead: Array


def _differ(masks: Array) -> Array:
    return np.asarray((masks != masks[0]).any(axis=0))


@dataclass(frozen=True)
class Segmentation(Oracle):
    """Masks disagree when more than a share `tolerance` of the pixels get different classes.

    A pixel on which a model ties does not count.

    Attributes:
        shape: The height, width and number of classes. A run takes it from the models.
    """

    tolerance: float = 0.05
    shape: Sequence[int] = ()
    name = "segmentation"
    task = "segmentation"
    decides_at_boundaries = True
    drawn_as = "masks"
    safety = 1e-3

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))
        if not 0 <= self.tolerance < 1:
            raise InputError(
                "The tolerance of a segmentation is a share of the pixels below 1, such as 0.05 "
                f"for 5%, not {self.tolerance!r}."
            )

    def for_outputs(self, heads: Sequence[Head]) -> Self:
        if [head.task for head in heads] != [self.task]:
            raise InputError(
                "dx.Segmentation is for one output that is known to be a segmentation. Say so with "
                "output='segmentation', or name it in output={...} and oracle={...}."
            )
        return replace(self, shape=heads[0].score_shape)

    @property
    def _needed(self) -> int:
        """The fewest pixels that are more than the share."""
        pixels = math.prod(self.shape[:-1])
        return min(math.floor(round(self.tolerance * pixels, 6)) + 1, pixels)

    def _pixels(self, scores: Array) -> Array:
        """[models, inputs, pixels, classes]."""
        if not self.shape:
            raise InputError("Outside a run, dx.Segmentation needs shape=(height, width, classes).")
        return scores.reshape(*scores.shape[:2], math.prod(self.shape[:-1]), self.shape[-1])

    def _rank(self, scores: Array) -> _Ranking:
        pixels = self._pixels(scores).astype(np.promote_types(scores.dtype, np.float32))
        top = pixels.argmax(axis=-1, keepdims=True)
        best = np.take_along_axis(pixels, top, -1)
        np.put_along_axis(pixels, top, -np.inf, -1)
        rival = pixels.argmax(axis=-1, keepdims=True)
        lead = best - np.take_along_axis(pixels, rival, -1)
        return _Ranking(top[..., 0], rival[..., 0], lead[..., 0])

    def margin(self, scores: Array) -> Array:
        """With n pixels needed, the lead of the nth most clearly differing pixel."""
        top, _, leads = self._rank(scores)
        signed = np.where(_differ(top), 1, -1) * leads.min(axis=0)
        return np.partition(signed, -self._needed, axis=1)[:, -self._needed] - float_error(scores)

    def answers(self, scores: Array) -> Array:
        """The masks, [models, inputs, height, width]."""
        masks = self._pixels(scores).argmax(axis=-1).astype(np.min_scalar_type(self.shape[-1]))
        return masks.reshape(*scores.shape[:2], *self.shape[:-1])

    def confirms(self, scores: Array, listed: Sequence[Any]) -> bool:
        """A pixel that all but ties may have either class."""
        pixels, masks = self._pixels(scores), np.asarray(listed, int)
        if masks.shape != (len(scores), *self.shape[:-1]):
            return False
        is_listed = masks.reshape(len(scores), 1, -1, 1) == np.arange(self.shape[-1])
        behind = pixels.max(axis=-1) - np.where(is_listed, pixels, -np.inf).max(axis=-1)
        return bool((behind <= self.safety + float_error(scores)).all())

    def gap(self, scores: Array) -> Array:
        """The share of the pixels that get different classes."""
        return _differ(self.answers(scores)).mean(axis=(1, 2))

    def support(self, seed_scores: Array) -> Array:
        """The mean lead of the pixels that are nearest to another class."""
        top, rival, lead = (field[0] for field in self._rank(seed_scores[:1]))
        return -self._towards_rivals(top, rival, lead)

    def _towards_rivals(self, top: Array, rival: Array, cost: Array) -> Array:
        """Weights [inputs, outputs] that raise the rivals of the cheapest pixels yet to flip.

        It takes twice the pixels needed, since about half flip when their mean does.
        """
        count = min(2 * self._needed, cost.shape[1])
        rows, cheapest = np.arange(len(cost))[:, None], np.argpartition(cost, count - 1)[:, :count]
        to_flip = cost[rows, cheapest] >= 0
        share = to_flip / np.maximum(to_flip.sum(axis=1, keepdims=True), 1)
        weights = np.zeros((*cost.shape, self.shape[-1]), np.float32)
        weights[rows, cheapest, rival[rows, cheapest]] = share
        weights[rows, cheapest, top[rows, cheapest]] = -share
        return weights.reshape(len(cost), math.prod(self.shape))

    def directions(self, scores: Array) -> Directions:
        """For each model, flip its weakest pixels: alone, or while the others are held back."""
        (top, rival, lead), (models, count, _) = self._rank(scores), scores.shape
        safe = lead.min(axis=0) > self.safety + float_error(scores)[:, None]
        cost = np.where(_differ(top) & safe, -1, lead)
        last = np.partition(cost, self._needed - 1, axis=2)[..., self._needed - 1].clip(min=0)
        alone = np.eye(models, dtype=np.float32)
        signs = np.concatenate([alone, alone - (1 - alone) / max(models - 1, 1)])

        def weights(choice: Array) -> Array:
            at = (choice % models, np.arange(count))
            push = self._towards_rivals(top[at], rival[at], cost[at])
            return signs[choice, :, None] * push[:, None]

        owners = np.broadcast_to(signs != 0, (count, *signs.shape))
        return Directions(np.tile(last.T, 2), owners, weights)

    def answer_text(self, answer: Any, class_names: Sequence[str]) -> str:
        """The largest classes with their shares."""
        labels, counts = np.unique(np.asarray(answer, int), return_counts=True)
        shown = [
            f"{counts[at] / counts.sum():.0%} {class_text(int(labels[at]), class_names)}"
            for at in np.argsort(-counts, kind="stable")[:3]
        ]
        return ", ".join([*shown, "…"] if len(labels) > 3 else shown)

    def difference_text(self, answers: Sequence[Any]) -> str:
        return f"{_differ(np.asarray(answers)).mean():.1%} of the pixels differ"

    def _apart(self, first: Array, second: Array) -> Array:
        return (self.answers(first) != self.answers(second)).sum(axis=(2, 3))


def class_text(label: int, class_names: Sequence[str]) -> str:
    return str(class_names[label]) if label < len(class_names) else f"class {label}"
