"""The stages that run a model and its copy on the same tokens, whatever their formats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice

import numpy as np

from ....core.arrays import Array
from ....core.text import percent, plural
from ....core.tolerances import CLEAR_DIFFERENCE
from ....models.adapters.text.base import Ids, TextModel
from .record import Stage
from .shrinking import shrunk

_KEPT = 64
_ON_ONE = 8
"""One position may be this many times as far off as all together."""
_SHRINKING_TRIES = 24
_LONG, _LONGEST = 1024, 4608
_PREFIX, _STEPS = 8, 12


@dataclass(frozen=True)
class Pair:
    """Two models that should give the same, within `limit`, a share of the outputs' size."""

    source: TextModel
    copy: TextModel
    limit: float

    def errors(self, expected: Array, got: Array) -> Array:
        """For each position or text. An offset to all logits changes nothing."""
        width = min(expected.shape[-1], got.shape[-1])
        expected, got = (x[..., :width].reshape(-1, width) for x in (expected, got))
        if self.source.output == "logits":
            expected, got = (x - x.mean(axis=1, keepdims=True) for x in (expected, got))
        # A classifier's logits are near zero where it is unsure.
        size = max(np.vecdot(expected, expected).mean(), float(self.source.output == "logits"))
        errors = np.sqrt(np.vecdot(got - expected, got - expected) / max(size, 1e-30))
        return np.nan_to_num(errors.astype(float), nan=1e9, posinf=1e9)

    def on(self, ids: Ids) -> Array:
        keep = min(len(ids), _KEPT)
        return self.errors(self.source.forward([ids], keep), self.copy.forward([ids], keep))

    def departs(self, errors: Array) -> bool:
        return size_of(errors) > self.limit or errors.max() > _ON_ONE * self.limit

    def example(self, ids: Ids) -> str:
        """It is a text, so the search goes through the tokenizer again."""
        tokenizer, most = self.source.tokenizer, self.source.context

        def shows(some: Ids) -> bool:
            again = tokenizer.encode(tokenizer.decode(some), most=most)
            return bool(again) and self.departs(self.on(again))

        added = {*tokenizer.encode("")}
        ids = [token for token in ids if token not in added]
        return tokenizer.decode(shrunk(ids, shows, _SHRINKING_TRIES))

    def off_by(self, errors: Array) -> str:
        if errors.max() >= 1e9:
            return "are NaN or infinite"
        return f"are off by {percent(size_of(errors))}, where {percent(self.limit)} is allowed"


def size_of(errors: Array) -> float:
    return float(np.sqrt(np.square(errors).mean()))


def first_departure(pair: Pair, samples: Sequence[Ids]) -> tuple[Ids, Array] | None:
    tried = ((ids, pair.on(ids)) for ids in samples)
    return next((found for found in tried if pair.departs(found[1])), None)


def _joined(model: TextModel, samples: Sequence[Ids], length: int) -> list[int]:
    """One text of this many tokens, with the first sample's start and end."""
    added = len(model.tokenizer.encode(""))
    head, tail = samples[0][: added > 0], samples[0][len(samples[0]) - (added > 1) :]
    body = cycle(chain(*(ids[len(head) : len(ids) - len(tail)] for ids in samples)))
    return [*head, *islice(body, length - len(head) - len(tail)), *tail]


def check_padding(pair: Pair, samples: Sequence[Ids]) -> Stage:
    source, copy = pair.source, pair.copy
    if not (source.pads and copy.pads):
        return Stage("padding", "skipped", "one of the two takes no padded batches")
    texts = [
        _joined(source, samples[at:], n) for at, n in enumerate((4, 7, 12, 48)[: len(samples)])
    ]
    texts = [ids[: min(source.context, copy.context)] for ids in texts]
    expected = source.forward(texts, 3, positions=copy.takes_positions)
    errors = pair.errors(expected, copy.forward(texts, 3))
    alone = pair.errors(
        *(np.concatenate([m.forward([x], 3) for x in texts]) for m in (source, copy))
    )
    if pair.departs(errors) and size_of(errors) > 3 * size_of(alone):
        text = (
            f"In a padded batch the copy's outputs {pair.off_by(errors)}. With each text alone "
            f"they are off by {percent(size_of(alone))}, so look at its mask and positions."
        )
        return Stage("padding", "departs", text, example=source.tokenizer.decode(texts[0]))
    return Stage("padding", "same", f"{len(texts)} texts of unlike lengths in one batch")


def check_cache(pair: Pair, samples: Sequence[Ids]) -> Stage:
    if not (feed := pair.copy.decoder()):
        return Stage("cache", "skipped", "the copy has no key-value cache")
    ids = _joined(pair.source, samples, min(_PREFIX + _STEPS, pair.copy.context))
    steps = np.array([feed(ids[:_PREFIX]), *(feed([token]) for token in ids[_PREFIX:])])
    expected, whole = (model.forward([ids], len(steps)) for model in (pair.source, pair.copy))
    errors, uncached = pair.errors(expected, steps), size_of(pair.errors(expected, whole))
    pair = replace(pair, limit=max(pair.limit / 3, CLEAR_DIFFERENCE, 2 * uncached))
    if pair.departs(errors):
        text = (
            f"Token by token from its cache, the copy's logits {pair.off_by(errors)}. Without the "
            f"cache they are off by {percent(uncached)}, so look at the positions that it is given."
        )
        first = _PREFIX + int((errors > pair.limit).argmax())
        return Stage("cache", "departs", text, example=pair.source.tokenizer.decode(ids[:first]))
    return Stage("cache", "same", f"{len(steps) - 1} tokens, one by one")


def check_context(pair: Pair, samples: Sequence[Ids]) -> Stage:
    source, copy = pair.source, pair.copy
    if copy.context < source.context < 2**20 and not copy.has_fixed_length:
        text = (
            f"The source takes {source.context:,} tokens, but the copy declares {copy.context:,}."
        )
        return Stage("context", "departs", text)
    most, window = min(source.context, copy.context), source.window or 0
    ids = _joined(source, samples, min(most, _LONGEST, max(_LONG, window + 2 * _KEPT)))
    try:
        errors = pair.on(ids)
    except Exception:  # Whatever a runtime raises. It is the copy's fault if the source works.
        source.forward([ids])
        errors = np.array([1e9])
    if not pair.departs(errors):
        short = f", short of the sliding window of {window:,}" * (len(ids) <= window < most)
        return Stage("context", "same", f"a text of {plural(len(ids), 'token')}{short}")
    fine, length = 1, len(ids)
    while length - fine > max(1, length // 16):
        middle = (fine + length) // 2
        try:
            shows = pair.departs(pair.on(_joined(source, samples, middle))[-1:])
        except Exception:
            shows = True
        fine, length = (fine, middle) if shows else (middle, length)
    text = f"On {len(ids):,} tokens the copy's outputs {pair.off_by(errors)}. "
    text += f"It begins at about {length:,}"
    text += f", and the source's sliding window is {window:,}." if window else "."
    return Stage(
        "context",
        "departs",
        text,
        example=source.tokenizer.decode(_joined(source, samples, length)),
    )


def exact_pair(source: TextModel, copy: TextModel) -> Pair:
    return Pair(source, copy, CLEAR_DIFFERENCE)
