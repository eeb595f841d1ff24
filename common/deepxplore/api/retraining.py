"""Trains a copy of a classifier further, such as on findings labelled by majority vote."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, check_number, log
from ..core.files import must_exist
from ..models.adapters.tabular.estimator import refitted
from ..models.base import Model
from ..models.loading import load_model
from ..oracles import Labels
from ..readers.arrays import read_npy
from ..readers.seeds import Seeds
from ..resolve.seeds import load_seeds
from ..runs.run import Run
from ..toolkit.dataset import load_dataset
from .retraining_tables import finding_rows, table_training_set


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
    if model.estimator is not None and model.class_names:
        _check_labels(labels, len(inputs), len(model.class_names))
        return load_model(refitted(model.estimator, inputs, labels), name=model.name)
    inputs = inputs.to_numpy(float) if hasattr(inputs, "iloc") else inputs
    from ..models.adapters.keras import training

    check_number("epochs", epochs, least=1)
    check_number("learning_rate", learning_rate, strict=True)
    model.prepare(inputs[:8])
    if model.network is None or [head.task for head in model.heads] != ["classes"]:
        raise InputError(
            f"Model {model.name} is no Keras or scikit-learn classifier, so it cannot be retrained."
        )
    _check_labels(labels, len(inputs), model.width)
    copy = training.copy_of(model.network, model.arrange(inputs[:2]), model.name, seed)
    trained = load_model(copy, preprocess=model.preprocess, output=model.output, name=model.name)
    training.fit(
        copy,
        (model.arrange(inputs), np.asarray(labels)),
        epochs,
        learning_rate,
        lambda: on_epoch and on_epoch(trained),
        from_logits=model.output == "logits",
    )
    return trained


def _check_labels(labels: Array, inputs: int, classes: int) -> None:
    if len(labels) != inputs or not np.isin(labels, range(classes)).all():
        raise InputError(
            f"Each of the {inputs:,} inputs needs a label from 0 to {classes - 1}. Check "
            "the labels."
        )


def training_set(
    run: Run, models: Sequence[Model], train: str | None, labels_file: str | None
) -> tuple[Any, Array]:
    """The old training inputs and the run's findings, labelled by the models' majority."""
    if train and labels_file and run.space.types:
        return table_training_set(run, models, train, labels_file)
    training = _read_as_the_seeds(train, run, models) if train else None
    if training is None and run.record.dataset:
        dataset = load_dataset(run.record.dataset.name)
        data = dataset.find_data()
        training = dataset.training_inputs(data) if data else None
    if training is None:
        raise InputError("Give the old training set with --train, or the models will forget it.")
    labels = read_npy(must_exist(Path(labels_file))) if labels_file else training.labels
    if labels is None or len(labels) != len(training) or labels.size != len(labels):
        raise InputError(
            f"{training.source} needs one class index per input. Put images in a folder per "
            "class, or give --labels."
        )
    if training.space.size != run.space.size:
        raise InputError(
            f"{training.source} has shape {training.space.shape}, but the run's inputs have "
            f"{run.space.shape}. Give the inputs that the models were trained on."
        )
    if train and not labels_file:
        _check_class_folders(training, models[0])
    if ties := sum(finding.majority is None for finding in run):
        log.warning("%d findings have no majority, and get their seed's answer.", ties)
    found, extra = finding_rows(run, models)
    old = training.load(range(len(training))).reshape(-1, *run.space.shape)
    return np.concatenate([old, found]), np.concatenate([labels.ravel(), extra])


def _read_as_the_seeds(path: str, run: Run, models: Sequence[Model]) -> Seeds:
    """Image files get the size and the method that the run's own had."""
    training = load_seeds(path, models=models)
    if not training.resized or run.space.kind != "image":
        return training
    height, width = run.space.shape[:2]
    size = None if training.space.shape[:2] == (height, width) else (height, width)
    return load_seeds(
        path, models=models, input_size=size, resize=run.record.settings.resize or None
    )


def _check_class_folders(training: Seeds, model: Model) -> None:
    """One folder too few or too many would shift the labels of all that follow it."""
    for note in training.notes:
        log.warning(note)
    model.prepare(training.sample())
    if training.class_names and len(training.class_names) != model.width:
        raise InputError(
            f"{training.source} has {len(training.class_names):,} class folders, but model "
            f"{model.name} has {model.width:,} classes. Give one folder per class, even if it is "
            "empty, or give --labels."
        )


def check_retrainable(run: Run) -> None:
    if not isinstance(run.oracle, Labels) or not run.findings:
        raise InputError(f"{run.folder} has no disagreements on labels. Give a run that has some.")
