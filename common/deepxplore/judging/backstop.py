"""Compares what the models return natively, so that no all-clear rests on our reading alone."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from ..core.arrays import Array, any_in_row, flat, spans
from ..core.text import plural
from ..core.tolerances import CLEAR_DIFFERENCE
from ..models.base import Model
from ..models.outputs import Head, named_kinds
from ..oracles import Oracle
from ..readers.seeds import Seeds

Returned = Mapping[str, Array]


class Unseen(Struct, frozen=True):
    """An output on which a model differs from the first, on seeds where their answers agree."""

    output: str
    model: str
    seeds: int
    example: Any

    @property
    def sentence(self) -> str:
        output = f"output {self.output!r}" if self.output else "output"
        return (
            f"The {output} of {self.model} differs from the first model's on "
            f"{plural(self.seeds, 'seed')}, such as {self.example}, in a way that the comparison "
            "cannot see."
        )

    def __str__(self) -> str:
        return f"{self.sentence} Say what the outputs are with --output."


def unseen_differences(
    models: Sequence[Model], oracle: Oracle, seeds: Seeds, batch_size: int
) -> list[Unseen]:
    found: dict[tuple[str, str], Unseen] = {}
    for start in range(0, len(seeds), batch_size):
        positions = [*filter(seeds.is_readable, range(len(seeds))[start : start + batch_size])]
        inputs = seeds.load(positions)
        scores = np.stack([model.scores(inputs, alone=_is_known(model)) for model in models])
        works = np.isfinite(scores).all(axis=(0, 2))
        with np.errstate(all="ignore"):
            agree = works & (oracle.margin(scores) <= 0)
        if not agree.any():
            continue
        # The batch stays whole, since a dynamically quantised model's outputs vary with it.
        whole = (_returned(model, inputs[works]) for model in models)
        returned = [{name: x[agree[works]] for name, x in one.items()} for one in whole]
        for at, model in enumerate(models[1:], 1):
            pair, results = (models[0], model), (returned[0], returned[at])
            for output, differs in _compare(pair, oracle, results, scores[[0, at]][:, agree]):
                if differs.any():
                    name = seeds.names[np.array(positions)[agree][differs][0]]
                    earlier = found.get((output, model.name), Unseen(output, model.name, 0, name))
                    count = earlier.seeds + int(differs.sum())
                    found[output, model.name] = Unseen(output, model.name, count, earlier.example)
    return [*found.values()]


def _is_known(model: Model) -> bool:
    """Whether the passes that judged the seeds have already shown all that it returns."""
    return model.batching.memory.on and model.inspection.returns_only_values


def _returned(model: Model, inputs: Array) -> Returned:
    if not _is_known(model):
        return model.inspection.returned(inputs)
    sizes = {head.name: math.prod(head.shape) for head in model.spec.heads}
    return {name: model.values(inputs)[:, span] for name, span in spans(sizes).items()}


def _compare(
    models: Sequence[Model], oracle: Oracle, returned: Sequence[Returned], scores: Array
) -> Iterator[tuple[str, Array]]:
    """For each output that both models have, the inputs on which only its native values differ."""
    start, guessed = 0, all(model.spec.sources.get("output") == "tested" for model in models)
    for heads in zip(*(model.spec.heads for model in models), strict=True):
        read, start = scores[..., start : start + heads[0].width], start + heads[0].width
        values = [results.get(head.name) for results, head in zip(returned, heads, strict=True)]
        judge = (oracle.by_output() or {}).get(heads[0].name, oracle)
        first, second = (None if one is None else flat(one) for one in values)
        alike = len({(h.shape, h.probabilities, h.channels_first, h.columns) for h in heads}) == 1
        if first is not None and second is not None and alike and _is_number(first, second):
            yield heads[1].name, _hidden(first, second, heads[0], judge, read, guessed)
    if not any(named_kinds(model.loaded.output) for model in models):  # Else the user chose.
        yield from _compare_others(models, returned)


def _is_number(*arrays: Array) -> bool:
    return all(array.dtype.kind in "fiub" for array in arrays)


def _hidden(
    first: Array, second: Array, head: Head, oracle: Oracle, read: Array, guessed: bool
) -> Array:
    whole = first.dtype.kind in "iu" and second.dtype.kind in "iu"
    gap = np.abs(
        first - second if whole and first.dtype == np.int64 else first.astype(float) - second
    )
    if head.task == "regression":  # Scores are float32, which drops the last digits.
        has_limit = oracle.name == "tolerance"
        return (
            any_in_row(gap > 1.01 * vars(oracle)["tolerance"])
            if has_limit
            else np.zeros(len(gap), bool)
        )
    if head.task == "classes" and guessed:  # An offset is lost on logits, but these may be none.
        read = read - read.max(axis=-1, keepdims=True)
    size = np.maximum(np.abs(first.astype(float)).max(axis=1), 1)
    blind = np.abs(read[0] - read[1]).max(axis=1) < CLEAR_DIFFERENCE * size
    is_index = whole and head.task == "segmentation"
    return (blind | is_index) & (gap.max(axis=1) > 10 * CLEAR_DIFFERENCE * size)


def _compare_others(
    models: Sequence[Model], returned: Sequence[Returned]
) -> Iterator[tuple[str, Array]]:
    """Labels, indices and texts beside the scores. They pair by name, or as the only one left."""
    first, second = (
        {
            name: _as_classes(model, flat(values))
            for name, values in results.items()
            if _is_label(model, name, values)
        }
        for model, results in zip(models, returned, strict=True)
    )
    pairs = [(name, name) for name in first if name in second]
    left = [
        [name for name in one if name not in other]
        for one, other in ((first, second), (second, first))
    ]
    for ours, theirs in pairs + ([(left[0][0], left[1][0])] if [*map(len, left)] == [1, 1] else []):
        if first[ours].shape == second[theirs].shape:
            yield theirs, any_in_row(first[ours] != second[theirs])


def _is_label(model: Model, name: str, values: Array) -> bool:
    heads = model.spec.heads
    if name == "predict":
        return heads[0].task in ("classes", "multilabel")
    return values.dtype.kind != "f" and all(head.name != name for head in heads)


def _as_classes(model: Model, labels: Array) -> Array:
    """A label becomes the number of its class, since two models may spell their classes apart."""
    columns, names = model.spec.heads[0].columns, model.loaded.class_names
    places = {name: columns.index(at) if columns else at for at, name in enumerate(names)}
    distinct, codes = np.unique(
        labels if _is_number(labels) else labels.astype(str), return_inverse=True
    )
    known = [places.get(str(label), label) for label in distinct.tolist()]
    return np.array(known, object)[codes].reshape(labels.shape)
