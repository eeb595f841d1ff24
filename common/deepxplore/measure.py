"""`coverage`: one model on one set of inputs, with no search."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .arrays import Array
from .criteria import Coverage, Criterion, NeuronCoverage
from .errors import InputError
from .models.base import Model
from .models.loading import load_models
from .problem import choose_batch_size, log, prepare_models
from .readers.sources import load_seeds
from .seeds import Seeds


def open_inputs(model: Any, inputs: Any, preprocess: Any) -> tuple[Model, Seeds]:
    [loaded] = load_models([model], preprocess)
    seeds = load_seeds(inputs, models=[loaded])
    prepare_models([loaded], seeds.space, seeds.sample())
    if not loaded.layers():
        raise InputError(
            f"Model {loaded.name} shows no layers, so it has no neurons to measure. Give the "
            "Keras model that it was made from."
        )
    return loaded, seeds


def neuron_batches(
    model: Model, seeds: Seeds, granularity: str, scaled: bool, batch_size: int | None
) -> Iterator[Array]:
    unreadable: list[str] = []
    failed = 0
    for batch in seeds.batches(batch_size or choose_batch_size([model], seeds.space), unreadable):
        values = model.measure(batch, granularity, scaled)[1]
        finite = np.isfinite(values).all(axis=1)
        failed += int((~finite).sum())
        yield values[finite]
    for message in unreadable:
        log.warning("Left out: %s", message)
    if failed:
        log.warning("Left out %d inputs on which %s fails or gives NaN.", failed, model.name)


def coverage(
    model: Any,
    inputs: Any,
    criterion: Criterion | None = None,
    *,
    preprocess: Any = None,
    batch_size: int | None = None,
) -> Coverage:
    """Measure a criterion (by default neuron coverage) in one streaming pass."""
    loaded, seeds = open_inputs(model, inputs, preprocess)
    criterion = criterion or NeuronCoverage()
    criterion = criterion.start(loaded.layers(criterion.granularity))
    for values in neuron_batches(
        loaded, seeds, criterion.granularity, criterion.wants_scaled, batch_size
    ):
        criterion.update(values)
    return replace(criterion.result(), skipped_layers=loaded.skipped_layers)
