"""A GGUF copy's weights and layers. Rounding hides most faults, so two questions are asked apart.

Are the stored weights the source's, rounded? And does llama.cpp compute the source's function of
them? For the second, the source gets the file's weights, and llama.cpp gets them unpacked.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ....core.text import percent, plural, some_of
from ....models.adapters.text.base import Ids
from ....models.adapters.text.gguf import Gguf
from ....models.adapters.text.transformer import Transformer
from .record import Stage
from .running import Pair, first_departure, size_of

if TYPE_CHECKING:
    from ....models.adapters.text.twin import Twin

# llama.cpp keeps its cache, and the inputs of its products, in float16.
LIMITS = {"float16": 0.005, "bfloat16": 0.05}
_MOST_OVER_ROUNDING = 4


def _weights(twin: "Twin") -> Stage:
    if twin.foreign:
        return Stage(
            "weights", "open", f"{some_of(twin.foreign, 2)} fit none of the source's tensors"
        )
    if twin.lacking:
        text = f"The file lacks the source's {some_of(twin.lacking, 3)}."
        return Stage("weights", "departs", text, twin.lacking[0].rpartition(".")[0])
    if wrong := [one for one in twin.stored if one.error > 1]:
        worst = max(wrong, key=lambda one: one.error)
        text = (
            f"Its {worst.name} is not the source's {worst.source_name} rounded: it is "
            f"{worst.error:.2g} times as far off as {worst.kind} explains"
        )
        text += (
            f". In all, {len(wrong):,} of {len(twin.stored):,} tensors differ."
            if wrong[1:]
            else "."
        )
        return Stage("weights", "departs", text, worst.source_name.rpartition(".")[0])
    return Stage(
        "weights", "same", f"{plural(len(twin.stored), 'tensor')} are the source's, rounded"
    )


def _other_setting(twin: "Twin", pair: Pair, copy: Gguf, ids: Ids, error: float) -> str:
    """Each setting that is not the source's is put right, by itself and then all together."""
    others = twin.other_settings()
    for keys in [*([key] for key in others), *[[*others]] * (len(others) > 1)]:
        with suppress(ValueError, RuntimeError, MemoryError):
            mended = copy.changed({key: others[key][1] for key in keys})
            if (left := size_of(replace(pair, copy=mended).on(ids))) < error / 2:
                said = " and ".join(f"{k} is {others[k][0]:g}, not {others[k][1]:g}" for k in keys)
                share = percent(1 - left / error)
                return f" Its {said}. Putting that right removes {share} of the error."
    return ""


def _layers(twin: "Twin", pair: Pair, copy: Gguf, ids: Ids, errors: np.ndarray) -> Stage:
    text = f"With the same weights, the copy's outputs {pair.off_by(errors)}."
    text, layer = text + _other_setting(twin, pair, copy, ids, size_of(errors)), None
    with suppress(OSError, ValueError, RuntimeError):  # Not every build shows its blocks.
        blocks = twin.block_errors(ids, copy.blocks(ids))
        if apart := [
            name for name in blocks if blocks[name] > max(pair.limit, max(blocks.values()) / 20)
        ]:
            layer = apart[0]
            text += f" Given llama.cpp's own input, {len(apart)} of {len(blocks)} blocks depart."
    return Stage("layers", "departs", text, layer, pair.example(ids))


def _kernels(twin: "Twin", pair: Pair, real: Gguf, samples: Sequence[Ids]) -> Stage | None:
    """The file itself may be as far from the twin as rounding the activations takes the twin."""
    measured, simulated = [], []
    for ids in samples:
        exact = pair.source.forward([ids], len(ids))
        measured.append(pair.errors(exact, real.forward([ids], len(ids))))
        with twin.rounding_activations():
            simulated.append(pair.errors(exact, pair.source.forward([ids], len(ids))))
    errors, floor = np.concatenate(measured), size_of(np.concatenate(simulated))
    if size_of(errors) <= (limit := _MOST_OVER_ROUNDING * max(floor, pair.limit)):
        return None
    off = replace(pair, limit=limit).off_by(errors)
    text = f"Unpacked, the weights work. As they are stored, the outputs {off}."
    return Stage("layers", "departs", text, example=pair.source.tokenizer.decode(samples[0]))


def check_gguf(
    source: Transformer, copy: Gguf, samples: Sequence[Ids], stack: ExitStack
) -> Iterator[Stage | Pair]:
    """Yields two stages, and the pair for later ones. The twin stays until `stack` closes."""
    from ....models.adapters.text.twin import Twin

    twin = Twin(source, copy)
    if (weights := _weights(twin)).outcome != "same":
        yield weights
        return
    plain = stack.enter_context(copy.unrounded()) if twin.is_quantised else copy
    kind = "bfloat16" if any(one.kind == "BF16" for one in twin.stored) else "float16"
    pair, standing_in = Pair(source, plain, LIMITS[kind]), stack.enter_context(ExitStack())
    standing_in.enter_context(twin.in_place())
    found = first_departure(pair, samples)
    if found and (odd := [one for one in twin.stored if one.layout != one.expected]):
        example = pair.example(found[0])
        standing_in.close()
        with twin.in_place(as_read=True):
            left = size_of(pair.on(found[0])) / size_of(found[1])
        if left < 0.5:
            way = f"{odd[0].layout}" if odd[0].expected == "as it is" else f"not {odd[0].expected}"
            text = (
                f"The values of {some_of([one.name for one in odd], 2)} are right, but they are "
                f"{way}, unlike what llama.cpp expects. That explains "
                f"{percent(1 - left)} of the error."
            )
            yield Stage("weights", "departs", text, odd[0].source_name.rpartition(".")[0], example)
        standing_in.enter_context(twin.in_place())
    yield weights
    if found:
        yield _layers(twin, pair, plain, *found)
    if twin.other_settings():  # A slight fault may stay within the limit, and still be shown.
        ids = max(samples, key=lambda ids: size_of(pair.on(ids)))
        if cause := _other_setting(twin, pair, plain, ids, error := size_of(pair.on(ids))):
            text = f"With the same weights, the copy's outputs are off by {percent(error)}.{cause}"
            yield Stage(
                "layers", "departs", text, None, replace(pair, limit=error / 2).example(ids)
            )
    if twin.is_quantised and (fault := _kernels(twin, pair, copy, samples[:3])):
        yield fault
    tokens = plural(sum(map(len, samples)), "token")
    yield Stage("layers", "same", f"llama.cpp computes the source's function on {tokens}")
    yield pair
