"""Trains a copy of a classifier further, such as on a run's findings."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..constraints import CONSTRAINTS, Constraint
from ..core.arrays import Array
from ..core.errors import InputError, check_number, log
from ..core.parts import rebuild
from ..models.base import Model
from ..models.loading import load
from ..readers.seeds import Seeds
from ..resolve.labels import Written, resolve_labels
from ..resolve.models import resolve_models
from ..resolve.seeds import load_seeds
from ..resolve.standalone import Deferred, load_model
from ..toolkit.dataset import load_dataset
from .run import Run

Labelled = tuple[Any, Array]
_MOST_REPEATS, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 20, 30, 1000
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
    """A trained copy of a Keras, PyTorch or scikit-learn classifier. `model` is not changed.

    The copy's `network`, `estimator` or `loaded.adapter.source` can be saved. An estimator is
    fitted afresh, so the other arguments do not apply to it.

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
            f"Model {model.name} is no classifier in Keras, PyTorch or scikit-learn, so it cannot "
            "be retrained."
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


def with_extras(old: Labelled, extras: Labelled, *, repeated: bool = True) -> Labelled:
    """The extras are repeated until they are a fifth of the set. Fewer teach a network little."""
    times = int(np.clip(len(old[0]) / 4 / max(len(extras[0]), 1), 1, _MOST_REPEATS))
    inputs, labels = zip(old, *[extras] * (times if repeated else 1), strict=True)
    if isinstance(old[0], np.ndarray):
        return np.concatenate(inputs), np.concatenate(labels)
    import pandas

    return pandas.concat(inputs, ignore_index=True), np.concatenate(labels)


def held_out(run: Run, old: Labelled, seed: int = 0) -> tuple[Labelled, dict[str, Labelled]]:
    """The inputs to train on, and sets to test on by name. A small set is not split."""
    order = np.random.default_rng(seed).permutation(len(old[1]))
    count = min(len(order) // 10, _MOST_HELD_OUT)
    if count < _FEWEST_HELD_OUT:
        return old, {}
    test, rest = (
        (old[0].take(rows, axis=0), old[1][rows])
        for rows in (order[:count], np.sort(order[count:]))
    )
    tests = {f"{count:,} old inputs, held out": test}
    constraint = None if run.space.has_columns else rebuild(run.domain["constraint"], CONSTRAINTS)
    if constraint:
        changed = randomly_changed(constraint.bind(run.space), test[0], seed)
        tests[f"the same, under random {constraint.name}"] = changed, test[1]
    return rest, tests


def randomly_changed(constraint: Constraint, inputs: Array, seed: int = 0) -> Array:
    """Each input after one draw of the random search. One that would be washed out stays."""
    rng = np.random.default_rng(seed)
    if transforms := constraint.transforms():
        changed = transforms.apply(inputs, transforms.drawn(len(inputs), rng))
    else:
        changed = constraint.finish(inputs, constraint.draw(inputs, inputs, rng))
    spoilt = constraint.space.washed_out(inputs, changed)
    changed[spoilt] = inputs[spoilt]
    return changed


def training_set(
    run: Run,
    models: Sequence[Model],
    train: str | None,
    labels: str | None,
    class_names: Any = None,
) -> tuple[Labelled, Labelled]:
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
    old, known, classes = seeds.load(labelled), known[labelled].astype(int), classes.astype(int)
    if not run.space.types:
        return (old.reshape(-1, *run.space.shape), known), (found, classes)
    return (seeds.space.frame(old)[[*run.space.names]], known), (run.space.frame(found), classes)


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
