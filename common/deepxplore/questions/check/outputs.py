"""A source's outputs against its copy's, each in its own runtime."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, any_in_row, flat, linked
from ...core.tolerances import CLEAR_DIFFERENCE
from ...judging.batch import Rows, join
from ...judging.claims.difference import difference
from ...models.base import Model
from ...models.outputs import Head
from ...oracles import Oracle

_IN_A_BATCH = 8
AMPLIFICATIONS = (4, 16)


@dataclass
class Compared(Rows):
    """Per input.

    Attributes:
        failed: [inputs, models]. Whether a model raised, or gave NaN or infinity.
        tied: Whether the copy has no one top class, where the source has.
        gap: The widest difference in a probability or value.
        difference: As `claims.difference` measures it.
        error, signal: The sums of squares of the outputs' difference, and of the source's outputs.
        changes_amplified: Whether the answer changes if the error is each of `AMPLIFICATIONS` times
            as large.
        answers: [inputs, models], where each is one number.
    """

    equal: Array
    failed: Array
    tied: Array
    gap: Array
    difference: Array
    error: Array
    signal: Array
    changes_amplified: Array
    answers: Array

    @property
    def relative_error(self) -> float:
        return float(np.sqrt(self.error.sum() / max(self.signal.sum(), 1e-60)))


class Signal:
    """Sums up how far the outputs that are values stray, against how much the source's vary."""

    def __init__(self, heads: Sequence[Head]) -> None:
        ends = np.cumsum([head.width for head in heads])
        self._parts = [
            (slice(end - head.width, end), head.kind == "regression")
            for head, end in zip(heads, ends, strict=True)
            if head.kind in ("regression", "embedding")
        ]
        self._count, self._sums = 0, np.zeros((3, ends[-1] if self._parts else 0))

    def add(self, scores: Array) -> None:
        if self._parts:
            source, copy = scores[:, np.isfinite(scores).all(axis=(0, 2))].astype(np.float64)
            self._count += len(source)
            self._sums += np.sum([source, source**2, (copy - source) ** 2], axis=1)

    @property
    def lost(self) -> float | None:
        """In root mean square, for the output that loses most. None if there are no values."""
        shares = []
        for columns, is_centred in self._parts:
            total, power, error = self._sums[:, columns]
            spread = (power - is_centred * total**2 / max(self._count, 1)).sum()
            signal = spread if spread > 1e-9 * power.sum() else power.sum()
            shares.append(float(np.sqrt(error.sum() / max(signal, 1e-60))))
        return max(shares, default=None)


def compare(
    models: Sequence[Model], oracle: Oracle, batches: Iterable[Array], signal: Signal | None = None
) -> Compared:
    compared = []
    for batch in batches:
        scores = np.stack([model.scores(batch, alone=True) for model in models])
        with np.errstate(all="ignore"):
            compared.append(_compare(scores, oracle))
        if signal:
            signal.add(scores)
    return join(compared)


def _equal(scores: Array, oracle: Oracle) -> Array:
    if not oracle.decides_at_boundaries:
        return oracle.margin(scores) <= 0
    answers = oracle.answers(scores)
    return ~any_in_row(answers[0] != answers[1]) & ~oracle.differs_by_a_tie(scores)


def _compare(scores: Array, oracle: Oracle) -> Compared:
    failed = np.asarray(~np.isfinite(scores).all(axis=2)).T
    usable, answers, ties = ~failed.any(axis=1), oracle.answers(scores), oracle.ties(scores)
    source, copy = linked(scores.astype(np.float64), oracle.link)
    sizes = [oracle.gap(scores), difference(scores, oracle.link)]
    sizes += [np.square(source - copy).sum(axis=1), np.square(source).sum(axis=1)]
    amplified = [
        ~_equal(np.stack([scores[0], scores[0] + k * (scores[1] - scores[0])]), oracle)
        for k in AMPLIFICATIONS
    ]
    gap, distance, error, signal = np.where(usable, sizes, 0)
    return Compared(
        _equal(scores, oracle) & usable,
        failed,
        ties[1] & ~ties[0] & usable,
        gap,
        distance,
        error,
        signal,
        np.column_stack(amplified) | failed.any(axis=1, keepdims=True),
        answers.T if answers.ndim == 2 else np.zeros((len(failed), 0)),
    )


def batch_dependence(model: Model, link: str, seeds: Array) -> float:
    """The largest `difference` between a seed's scores alone and among others."""
    seeds = seeds[:_IN_A_BATCH]
    if model.batching.costly and model.batching.independent:  # Its examination has shown that.
        return 0.0
    alone = [model.scores(seed[None], alone=True) for seed in seeds]
    scores = np.stack([model.scores(seeds), np.concatenate(alone)])
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(difference(scores, link)).max())


def raw_outputs(model: Model, inputs: Array) -> Array:
    return np.nan_to_num(flat(model.values(inputs)).astype(np.float64), posinf=0, neginf=0)


def on_an_edge(model: Model, link: str, inputs: Array) -> Array:
    """The inputs on which the outputs jump within float32's rounding, as at a tree's threshold."""
    scores, rng, jumps = model.scores(inputs), np.random.default_rng(0), np.zeros(len(inputs), bool)
    for signs in (1, -1, *rng.choice([-1, 1], (6, *inputs.shape[1:]))):
        nudged = model.scores(inputs * (1 + signs * 2 * np.finfo(np.float32).eps))
        jumps |= difference(np.stack([scores, nudged]), link) > CLEAR_DIFFERENCE
    return jumps
