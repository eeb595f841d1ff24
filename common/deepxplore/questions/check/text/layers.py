"""The layers of a copy whose weights cannot be set beside the source's, such as an ONNX export."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ....core.errors import brief
from ....core.text import percent, plural
from ....models.adapters.text.base import Ids, TextModel
from ....models.adapters.text.pooling import MODES, Pooling
from ..inside import dissect
from ..layers import Dissection, Fault
from .record import Stage
from .running import Pair, exact_pair, first_departure, size_of

_DISSECTED, _LENGTH = 4, 32
_OVER_ROUNDING = 3


def _fault_inside(
    source: TextModel, copy: TextModel, rows: Sequence[Ids]
) -> tuple[Fault | None, int]:
    """With the number of layers compared. Raises if they cannot be."""
    inspectors = [side for side in (source.inspector(), copy.inspector()) if side]
    if len(inspectors) < 2 or inspectors[0].precision == "int8":
        raise ValueError("the two do not show their layers, or the source is quantised")
    length = min(_LENGTH, len(rows[0]))
    seeds = np.array([ids[:length] for ids in rows if len(ids) >= length][:_DISSECTED])
    inspectors[0].name, inspectors[1].name = source.name, copy.name
    dissection = Dissection([np.asarray] * 2, inspectors, seeds, same_kind=True)
    if not dissection.reaches_the_outputs and (
        source.task != "embedding" or not dissection.matches
    ):
        raise ValueError("the inner tensors of the copy cannot be matched to the source's")
    inside = dissect(dissection, copy.precision, seeds)
    return inside.fault, len(inside.layers)


def _other_pooling(pair: Pair, samples: Sequence[Ids]) -> Stage | None:
    source, declared = pair.source, pair.source.pooling
    got, errors = np.concatenate([pair.copy.forward([ids]) for ids in samples]), {}
    try:
        for source.pooling in (
            Pooling(mode, flag) for mode in MODES for flag in (declared[1], not declared[1])
        ):
            expected = np.concatenate([source.forward([ids]) for ids in samples])
            errors[source.pooling] = size_of(pair.errors(expected, got))
    finally:
        source.pooling = declared
    # Once normalised, a mean and a sum are the same.
    best = next(way for way in errors if errors[way] <= 1.01 * min(errors.values()) + 1e-6)
    if errors[declared] <= pair.limit or errors[best] > errors[declared] / 2:
        return None
    ours, theirs = (
        f"{x.mode}, {'' if x.normalises else 'not '}normalised" for x in (declared, best)
    )
    text = (
        f"The source pools its tokens by {ours}, and the copy by {theirs}. Allowing for that "
        f"removes {percent(1 - errors[best] / errors[declared])} of the error."
    )
    return Stage("layers", "departs", text, "pooling", pair.example(samples[0]))


def check_layers(
    source: TextModel, copy: TextModel, samples: Sequence[Ids]
) -> Iterator[Stage | Pair]:
    """Yields the stage, and the pair for later ones."""
    pair, is_float = exact_pair(source, copy), {source.precision, copy.precision} == {"float32"}
    if not (found := first_departure(pair, samples)):
        tokens = plural(sum(map(len, samples)), "token")
        yield Stage("layers", "same", f"the outputs are equal to float error on {tokens}")
        yield pair
        return
    if source.task == "embedding" and (stage := _other_pooling(pair, samples[:2])):
        yield stage
    longest = sorted(samples, key=len, reverse=True)
    if is_float:
        text, fault = f"The copy's outputs {pair.off_by(found[1])}.", None
        example = pair.example(found[0])
        with suppress(Exception):  # Whatever a runtime makes of a graph with its tensors exposed.
            fault = _fault_inside(source, copy, [source.tokenizer.encode(example)])[0]
        text += f" At the first layer that departs, {fault.cause}." if fault else ""
        yield Stage("layers", "departs", text, fault.layer if fault else None, example)
    errors = [pair.on(ids) for ids in samples]
    for ids in (ids for ids, error in zip(samples, errors, strict=True) if error.max() >= 1e9):
        example = replace(pair, limit=1e3).example(ids)
        yield Stage("layers", "departs", "The copy's outputs are NaN or infinite.", None, example)
    rounding = size_of(np.concatenate(errors))
    try:
        fault, count = _fault_inside(source, copy, longest)
    except Exception as error:  # As above.
        text = (
            f"The outputs are off by {percent(rounding)}, and nothing shows whether rounding "
            f"explains that ({brief(error)})"
        )
        yield Stage("layers", "open", text)
    else:
        if fault:
            example = source.tokenizer.decode(longest[0][:_LENGTH])
            yield Stage("layers", "departs", f"At this layer {fault.cause}.", fault.layer, example)
        yield Stage(
            "layers", "same", f"{plural(count, 'layer')} are within what {copy.precision} explains"
        )
    yield replace(pair, limit=max(pair.limit, _OVER_ROUNDING * rounding))
