"""`coverage` and `profile`: one model on one set of inputs, with no search."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, log
from ..criteria import Criterion, NeuronCoverage, Profile
from ..judging.tracker import start_criterion
from ..models.base import Model
from ..models.loading import load
from ..readers.seeds import Seeds
from ..resolve.seeds import load_seeds
from ..search.problem import choose_batch_size
from .models import resolve_models


def _open(model: Any, inputs: Any, preprocess: Any) -> tuple[Model, Seeds]:
    # What the outputs mean does not matter here, and "regression" takes any shape.
    loaded = replace(load(model, preprocess=preprocess), output="regression")
    seeds = load_seeds(inputs, models=[loaded])
    size = seeds.space.shape[:2] if seeds.resized else None
    [built] = resolve_models([loaded], seeds.space, seeds.sample(), [], size=size)
    if not built.neurons:
        raise InputError(
            f"Model {loaded.name} shows no layers, so it has no neurons to measure. Give the "
            "Keras or PyTorch model that it was made from."
        )
    return built, seeds


def _neuron_batches(
    model: Model, seeds: Seeds, granularity: str, scaled: bool, batch_size: int | None
) -> Iterator[Array]:
    unreadable: list[str] = []
    failed = 0
    for batch in seeds.batches(batch_size or choose_batch_size([model], seeds.space), unreadable):
        values = model.neurons.measure(batch, granularity, scaled)[1]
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
    criterion: Criterion | Sequence[Criterion] | None = None,
    *,
    preprocess: Any = None,
    batch_size: int | None = None,
) -> Any:
    """Measure a criterion, by default neuron coverage. The inputs stream.

    Returns a `Coverage`, or a list of them for a list of criteria.
    """
    loaded, seeds = _open(model, inputs, preprocess)
    wanted = criterion if isinstance(criterion, Sequence) else [criterion or NeuronCoverage()]
    started = [start_criterion(unstarted, loaded) for unstarted in wanted]
    for view in dict.fromkeys((measure.granularity, measure.wants_scaled) for measure in started):
        for values in _neuron_batches(loaded, seeds, *view, batch_size):
            for measure in started:
                if (measure.granularity, measure.wants_scaled) == view:
                    measure.update(values)
    results = [
        replace(measure.result(), skipped_layers=loaded.neurons.skipped(measure.granularity))
        for measure in started
    ]
    return results if isinstance(criterion, Sequence) else results[0]


def profile(
    model: Any,
    inputs: Any,
    granularity: str = "channel",
    *,
    preprocess: Any = None,
    batch_size: int | None = None,
) -> Profile:
    """Record each neuron's range and deviation over the training inputs, in one pass."""
    NeuronCoverage(granularity=granularity)  # Checks the name.
    return profile_of(*_open(model, inputs, preprocess), granularity, batch_size)


def profile_of(
    loaded: Model, seeds: Seeds, granularity: str, batch_size: int | None = None
) -> Profile:
    return Profile.of(
        _neuron_batches(loaded, seeds, granularity, False, batch_size),
        loaded.neurons.layers(granularity),
        granularity=granularity,
        model=loaded.name,
        model_hash=loaded.fingerprint(),
        preprocess=loaded.spec.preprocess or "none",
    )
