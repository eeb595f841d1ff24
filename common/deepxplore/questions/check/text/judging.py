"""Takes a copy through the stages, the cheapest first, and then weighs what its rounding costs."""

import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import Any

from ....core.errors import InputError
from ....judging.truth import interval
from ....models.adapters.text.base import Ids, TextModel
from ....models.adapters.text.gguf import Gguf
from ....models.adapters.text.transformer import Transformer
from ....readers.texts import built_in_texts
from ....spaces.text import as_chat, as_row, as_text
from ....spec import Setup
from ..cost import accuracies
from ..evidence import OnSeeds
from ..record import save_evidence
from ..verdict import BROKEN, LOSSY, ROUNDING, SAME, UNPROVEN, Word
from .cost import MOST_POSITIONS, language_cost
from .gguf import check_gguf
from .layers import check_layers
from .record import Estimate, Stage, TextRecord
from .running import Pair, check_cache, check_context, check_padding
from .tokens import check_stop, check_template, check_tokens

_SAMPLE_LENGTH, _SAMPLES, _RANDOM_SAMPLES = 64, 4, 2
_POSITIONS = 3000
"""For the cost, unless a number of seeds is asked for."""


def _samples(
    source: TextModel, copy: TextModel, seeds: Sequence[str], built_in: Sequence[str]
) -> list[Ids]:
    """Seeds, prompts of every kind, and tokens at random, which wake what real text seldom does."""
    tokenizer, chance = source.tokenizer, random.Random(0)
    most = min(_SAMPLE_LENGTH, source.context, copy.context)
    plain = [text for text in built_in if not as_chat(text)]
    texts = [
        *seeds[:_SAMPLES],
        *(" ".join(x[:40] for x in chance.sample(plain, 8)) for _ in range(_SAMPLES)),
    ]
    texts += [
        tokenizer.decode(chance.choices(range(tokenizer.size), k=most))
        for _ in range(_RANDOM_SAMPLES)
    ]
    return [ids for text in texts if (ids := tokenizer.ids(text, most))]


def _stages(source: TextModel, copy: TextModel, seeds: Sequence[str]) -> Iterator[Stage]:
    """The caller stops at the first that departs."""
    built_in = built_in_texts()
    texts = [*dict.fromkeys([*seeds, *built_in])]
    yield check_tokens(source, copy, texts)
    yield check_template(source, copy, texts)
    yield check_stop(source, copy)
    samples = _samples(source, copy, seeds, built_in)
    with ExitStack() as stack:
        if isinstance(source, Transformer) and isinstance(copy, Gguf):
            first = check_gguf(source, copy, samples, stack)
        else:
            first = iter([Stage("weights", "skipped", "they are judged with the layers")])
        # It reaches the second only if the first gives no pair.
        for step in chain(first, check_layers(source, copy, samples)):
            if isinstance(step, Pair):
                yield from (
                    check(step, samples) for check in (check_padding, check_cache, check_context)
                )
                return
            yield step


def _causal_cost(
    source: TextModel, copy: TextModel, seeds: Sequence[str], max_seeds: int | None
) -> dict[str, Any]:
    def texts() -> Iterator[Ids]:
        left, most = _POSITIONS, min(MOST_POSITIONS + 1, source.context, copy.context)
        for text in seeds[:max_seeds]:
            if len(ids := source.tokenizer.ids(text, most)) > 1:
                yield ids
                if (left := left - len(ids) + 1) <= 0 and not max_seeds:
                    return

    if not any(texts()):
        raise InputError("No seed has two tokens, so nothing can be predicted. Give longer texts.")
    prompts = [
        source.tokenizer.ids(text) for text in sorted(seeds[:99], key=lambda x: not as_chat(x))[:3]
    ]
    cost, count = language_cost(source, copy, texts(), [ids for ids in prompts if ids])
    share, low, high = cost.top_tokens.value, cost.top_tokens.low, cost.top_tokens.high
    return {"language": cost, "seeds": count, "agreement": share, "interval": (low, high)}


def _cost(
    setup: Setup, min_agreement: float, max_seeds: int | None
) -> tuple[dict[str, Any], bool | None]:
    """Of a classifier or an embedder, as for any other. Also whether it is too high."""
    read = OnSeeds(setup)
    read.read(max_seeds or len(read.waiting))
    cost, seeds = read.cost(min_agreement), read.compared
    equal, count = int(seeds.equal.sum()), len(seeds.equal)
    labels = None if setup.labels is None else setup.labels[read.positions]
    return {
        "agreement": equal / count,
        "interval": interval(equal, count),
        "seeds": count,
        "seeds_needed": cost.seeds_needed,
        "signal_lost": read.signal.lost,
        "accuracy": None
        if labels is None
        else accuracies(seeds, labels, setup.problem.oracle.is_right),
        "error": seeds.relative_error,
        "largest_gap": float(seeds.gap.max()),
        "failures": int(seeds.failed.any(axis=1).sum()),
    }, cost.too_high


def _too_few(equal: Estimate, least: float) -> bool:
    """A share that is within chance of the line passes, once twice the loss is ruled out."""
    return equal.high < least or (equal.value < least and equal.low < 2 * least - 1)


def judge(setup: Setup, folder: Path, min_agreement: float, max_seeds: int | None) -> TextRecord:
    source, copy = (model.loaded.adapter for model in setup.problem.models)
    assert isinstance(source, TextModel) and isinstance(copy, TextModel)
    every, stages = setup.schedule.seeds, []
    seeds = [as_text(every.read(at)) for at in range(len(every))]
    random.Random(setup.spec.random_seed).shuffle(seeds)
    with closing(_stages(source, copy, seeds)) as steps:  # type: ignore[type-var]
        for stage in steps:
            stages.append(stage)
            if stage.ends_the_check:
                break
    stage = next((one for one in stages[::-1] if one.outcome == "departs"), stage)
    known: dict[str, Any] = {
        "stages": stages,
        "min_agreement": min_agreement,
        "precision": copy.precision,
    }
    known["notes"] = [*every.notes]
    if stage.outcome == "departs":
        if example := stage.example:
            save_evidence(folder, every.space, 0, as_row(example, len(example)))
        known |= {
            "stage": stage.name,
            "layer": stage.layer,
            "example": as_chat(example or "") or example,
        }
        return TextRecord(verdict=BROKEN, passed=False, cause=stage.text, **known)

    if source.task == "causal":
        cost = _causal_cost(source, copy, seeds, max_seeds)
        too_high: bool | None = _too_few(cost["language"].top_tokens, min_agreement)
    else:
        cost, too_high = _cost(setup, min_agreement, max_seeds)
    is_float = {source.precision, copy.precision} == {"float32"}
    verdict: Word = LOSSY if too_high else SAME if is_float else ROUNDING
    cause = next((f"{s.text}." for s in stages if s.outcome == "open" and s.name == "layers"), None)
    if cost.get("failures") or (
        "language" in cost and not cost["language"].divergence.value < float("inf")
    ):
        cause = "One of the two fails or gives NaN on some seeds."
    verdict = UNPROVEN if cause else verdict
    cost["seeds_needed"] = cost.get("seeds_needed", 0) * (verdict == ROUNDING)
    passed = verdict in (SAME, ROUNDING) and not cost["seeds_needed"]
    return TextRecord(verdict=verdict, passed=passed, cause=cause, **known, **cost)
