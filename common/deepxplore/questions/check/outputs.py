"""A source's outputs against its copy's, each in its own runtime."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, any_in_row, flat, linked
from ...judging.batch import Rows, join
from ...judging.claims.difference import difference
from ...models.base import Model
from ...oracles import Oracle

_IN_A_BATCH = 8


@dataclass
class Compared(Rows):
    """Per input.

    Attributes:
        failed: [inputs, models]. Whether a model raised, or gave NaN or infinity.
        tied: Whether the copy has no one top class, where the source has.
        gap: The widest difference in a probability or value.
        difference: As `claims.difference` measures it.
        error, signal: The sums of squares of the outputs' difference, and of the source's outputs.
    """

    equal: Array
    failed: Array
    tied: Array
    gap: Array
    difference: Array
    error: Array
    signal: Array

    @property
    def relative_error(self) -> float:
        return float(np.sqrt(self.error.sum() / max(self.signal.sum(), 1e-60)))


def compare(models: Sequence[Model], oracle: Oracle, batches: Iterable[Array]) -> Compared:
    with np.errstate(all="ignore"):
        return join(
            [
                _compare(np.stack([m.scores(batch, alone=True) for m in models]), oracle)
                for batch in batches
            ]
        )


def _compare(scores: Array, oracle: Oracle) -> Compared:
    failed = np.asarray(~np.isfinite(scores).all(axis=2)).T
    usable, answers, ties = ~failed.any(axis=1), oracle.answers(scores), oracle.ties(scores)
    if oracle.decides_at_boundaries:
        equal = ~any_in_row(answers[0] != answers[1]) & ~oracle.differs_by_a_tie(scores)
    else:
        equal = oracle.margin(scores) <= 0
    source, copy = linked(scores.astype(np.float64), oracle.link)
    sizes = [oracle.gap(scores), difference(scores, oracle.link)]
    sizes += [np.square(source - copy).sum(axis=1), np.square(source).sum(axis=1)]
    return Compared(
        equal & usable, failed, ties[1] & ~ties[0] & usable, *np.where(usable, sizes, 0)
    )


def batch_dependence(model: Model, link: str, seeds: Array) -> float:
    """The largest `difference` between a seed's scores alone and among others."""
    seeds = seeds[:_IN_A_BATCH]
    scores = np.stack(
        [model.scores(seeds), np.concatenate([model.scores(seed[None]) for seed in seeds])]
    )
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(difference(scores, link)).max())


def raw_outputs(model: Model, inputs: Array) -> Array:
    return np.nan_to_num(flat(model.values(inputs)).astype(np.float64), posinf=0, neginf=0)
