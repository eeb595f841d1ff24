"""What rounding costs a causal model. Only sums are kept, so memory stays flat."""

from collections.abc import Iterable, Sequence

import numpy as np

from ....core.arrays import Array
from ....judging.truth import interval
from ....models.adapters.text.base import Ids, TextModel
from .record import Continuation, Estimate, LanguageCost

MOST_POSITIONS = 256
"""Of one text, from its start."""
_GENERATED, _PROMPT = 24, 48


def _log_shares(logits: Array) -> Array:
    logits = logits - logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def _sums(source: TextModel, copy: TextModel, ids: Ids) -> list[float]:
    """Positions, equal top tokens, divergence, and each side's surprise at the next token."""
    logits = [model.forward([ids[:-1]], len(ids) - 1)[0] for model in (source, copy)]
    width = min(side.shape[1] for side in logits)
    ours, theirs = (_log_shares(side[:, :width]) for side in logits)
    equal, following = ours.argmax(axis=1) == theirs.argmax(axis=1), (range(len(ours)), ids[1:])
    divergence = np.vecdot(np.exp(ours), ours - theirs).clip(0)
    return [
        len(ours),
        equal.sum(),
        divergence.sum(),
        -ours[following].sum(),
        -theirs[following].sum(),
    ]


def _mean(sums: Array, counts: Array) -> Array:
    """With a bootstrap over whole texts, whose positions are not independent."""
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sums), size=len(sums)) for _ in range(1000))
    means = [sums[rows].sum() / counts[rows].sum() for rows in draws]
    return np.array([sums.sum() / counts.sum(), *np.quantile(means, [0.025, 0.975])])


def _continuation(source: TextModel, copy: TextModel, prompt: Ids) -> Continuation:
    """Until it departs, the copy would have written the same, so one pass shows where that is."""
    tokenizer, feed, ids, fed = source.tokenizer, source.decoder(), [*prompt], 0
    room = min(len(prompt) + _GENERATED, source.context, copy.context)
    while len(ids) < room and not (fed and tokenizer.stops(ids[-1])):
        logits, fed = feed(ids[fed:]) if feed else source.forward([ids]), len(ids)
        ids.append(int(logits.argmax()))
    ours = ids[len(prompt) :]
    theirs = copy.forward([ids[:-1]], len(ours))[0].argmax(axis=1).tolist()
    at = next((at for at, token in enumerate(ours) if token != theirs[at]), None)
    pieces, instead = (
        [tokenizer.decode([x]) for x in ours],
        None if at is None else tokenizer.decode([theirs[at]]),
    )
    return Continuation(tokenizer.decode(prompt), pieces, at, instead)


def language_cost(
    source: TextModel, copy: TextModel, texts: Iterable[Ids], prompts: Sequence[Ids]
) -> tuple[LanguageCost, int]:
    """With the number of texts."""
    counts, equal, divergence, ours, theirs = np.array([_sums(source, copy, x) for x in texts]).T
    tokens, (share, low, high) = int(counts.sum()), _mean(equal, counts).tolist()
    least = interval(int(equal.sum()), tokens)  # A bootstrap shows no doubt where all are equal.
    most = min(_PROMPT, source.context // 2, copy.context // 2)
    cost = LanguageCost(
        tokens,
        Estimate(share, min(low, least[0]), max(high, least[1])),
        Estimate(*_mean(divergence, counts).tolist()),
        (float(np.exp(ours.sum() / tokens)), float(np.exp(theirs.sum() / tokens))),
        Estimate(*np.exp(_mean(theirs - ours, counts)).tolist()),
        [_continuation(source, copy, ids[:most]) for ids in prompts],
    )
    return cost, len(counts)
