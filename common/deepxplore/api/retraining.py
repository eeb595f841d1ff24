"""Trains a copy of a classifier further, such as on a run's findings."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, check_number, log
from ..models.base import Model
from ..models.loading import load
from ..readers.seeds import Seeds
from ..resolve.labels import Written, resolve_labels
from ..resolve.models import resolve_models
from ..resolve.seeds import load_seeds
from ..resolve.standalone import Deferred, load_model
from ..toolkit.dataset import load_dataset
from .run import Run

_READING = ("input_size", "resize", "keep_columns", "columns", "pictures", "header_rows", "dates")


def retrain(
    model: Model,
    inputs: Any,
    labels: Array,
    *,
    epochs: int = 5,
    learning_rate: float = 1e-4,
    seed: int = 0,
    on_epoch: Callable[[Model], object] | None = None,
) -> Model:
    """A trained copy of a Keras or scikit-learn classifier. `model` is not changed.

    The copy's `network` or `estimator` can be saved. An estimator is fitted afresh, so the other
    arguments do not apply to it.

    Args:
        inputs: Raw inputs, or a DataFrame. Include the old training set, or the model may forget
            it.
        labels: A class index for each.
        on_epoch: Called with the copy after each epoch.
    """
    check_number("epochs", epochs, least=1)
    check_number("learning_rate", learning_rate, strict=True)
    if isinstance(model, Deferred):
        model = load_model(model, seeds=inputs)
    if not model.training:
        raise InputError(
            f"Model {model.name} is no Keras or scikit-learn classifier, so it cannot be retrained."
        )
    if len(labels) != len(inputs) or not np.isin(labels, range(model.width)).all():
        raise InputError(
            f"Each of the {len(inputs):,} inputs needs a label from 0 to {model.width - 1}. Check "
            "the labels."
        )
    copies: list[Model] = []

    def wrapped(trained: Any) -> Model:
        if not copies:
            adapter = load(trained, name=model.name).adapter
            copies.append(Deferred(replace(model.loaded, adapter=adapter, path=None, runners=[])))
        return copies[0]

    def after_epoch(network: Any) -> object:
        return on_epoch and on_epoch(wrapped(network))

    return wrapped(model.training.copy(inputs, labels, epochs, learning_rate, seed, after_epoch))


def training_set(
    run: Run,
    models: Sequence[Model],
    train: str | None,
    labels: str | None,
    class_names: Any = None,
) -> tuple[Any, Array]:
    """The old training inputs and the run's findings, each with its class."""
    if run.oracle.task == "detection":
        raise InputError("`retrain` is for classifiers. Add the findings to your own training.")
    seeds = _old_inputs(run, models, train, labels)
    if seeds.space.size != run.space.size or {*seeds.space.names} != {*run.space.names}:
        raise InputError(
            f"{seeds.source} has shape {seeds.space.shape}, but the run's inputs have "
            f"{run.space.shape}, or other columns. Give the inputs that the models were trained on."
        )
    readers = models
    if run.space.types:  # The two tables may number their categories differently.
        readers = resolve_models(
            [m.loaded for m in models],
            seeds.space,
            seeds.spread(8),
            [],
            known=models[0].spec.output,
        )
    written, notes = Written.of(labels or ("folders" if train else "dataset"), seeds), list[str]()
    names = next((m.class_names for m in models if m.class_names), ())
    if run.record.sources.get("class_names") == "given":
        names = run.domain["class_names"]
    names = class_names or names
    known = resolve_labels(
        written, seeds, readers, run.oracle, names, run.record.label_classes, notes
    )[0]
    for note in notes:
        log.warning(note)
    found, classes = run.question.examples(run, models)
    labelled = np.flatnonzero(~np.isnan(known))
    old, classes = seeds.load(labelled), np.concatenate([known[labelled], classes]).astype(int)
    if not run.space.types:
        return np.concatenate([old.reshape(-1, *run.space.shape), found]), classes
    import pandas

    frames = [seeds.space.frame(old)[[*run.space.names]], run.space.frame(found)]
    return pandas.concat(frames, ignore_index=True), classes


def _old_inputs(run: Run, models: Sequence[Model], train: str | None, labels: str | None) -> Seeds:
    if not train:
        dataset = load_dataset(run.record.dataset.name) if run.record.dataset else None
        data = dataset and dataset.find_data(run.record.dataset.data)  # type: ignore[union-attr]
        if seeds := dataset and data and dataset.training_inputs(data):
            return seeds
        raise InputError("Give the old training set with --train, or the models will forget it.")
    options: dict[str, Any] = {"models": [model.loaded for model in models], "label_column": labels}
    stored = (run.record.request and run.record.request.plan) or {}
    options |= {name: stored[name] for name in _READING if stored.get(name) is not None}
    return load_seeds(train, **options)
