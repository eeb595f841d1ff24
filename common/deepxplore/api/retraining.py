"""Trains a copy of a classifier further, such as on findings labelled by majority vote."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, brief, check_number
from ..models.base import Model
from ..models.loading import load_model


def retrain(
    model: Model,
    inputs: Array,
    labels: Array,
    *,
    epochs: int = 5,
    learning_rate: float = 1e-4,
    seed: int = 0,
    on_epoch: Callable[[Model], object] | None = None,
) -> Model:
    """A trained copy of a Keras classifier, whose `network` can be saved. `model` is not changed.

    Args:
        inputs: Raw inputs. Include the old training set, or the model may forget it.
        labels: A class index for each.
        on_epoch: Called with the copy after each epoch.
    """
    from ..models.adapters.keras.backend import keras

    check_number("epochs", epochs, least=1)
    check_number("learning_rate", learning_rate, strict=True)
    model.prepare(inputs[:8])
    network: Any = getattr(model, "network", None)
    if not model.layers() or model.output in ("regression", "multilabel"):
        raise InputError(f"Model {model.name} is no Keras classifier, so it cannot be retrained.")
    if len(labels) != len(inputs) or not np.isin(labels, range(model.width)).all():
        raise InputError(
            f"Each of the {len(inputs):,} inputs needs a label from 0 to {model.width - 1}. "
            "Check the labels."
        )
    keras.utils.set_random_seed(seed)
    try:
        copy = keras.models.clone_model(network)
        copy(model.arrange(inputs[:2]))
        copy.set_weights(network.get_weights())
    except Exception as error:
        raise InputError(
            f"Model {model.name} cannot be copied ({brief(error)}). Give it a get_config method."
        ) from error
    trained = load_model(copy, preprocess=model.preprocess, output=model.output, name=model.name)
    prepared = model.arrange(inputs)
    single = copy(prepared[:2]).shape[-1] == 1
    loss = keras.losses.BinaryCrossentropy if single else keras.losses.SparseCategoricalCrossentropy
    copy.compile(keras.optimizers.Adam(learning_rate), loss(from_logits=model.output == "logits"))
    callback = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: on_epoch and on_epoch(trained)
    )
    copy.fit(prepared, np.asarray(labels), 128, epochs, verbose=0, callbacks=[callback])
    return trained
