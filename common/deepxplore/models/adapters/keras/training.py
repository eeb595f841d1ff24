"""Trains a copy of a Keras classifier further."""

from collections.abc import Callable
from typing import Any

from ....core.arrays import Array
from ....core.errors import InputError, brief
from .backend import keras
from .files import packed


def copy_of(network: Any, example: Array, name: str, seed: int) -> Any:
    keras.utils.set_random_seed(seed)
    try:
        # A clone with the same weights would lack adapted statistics and vocabularies.
        copy = packed(network)()
        copy(example)
    except Exception as error:
        raise InputError(
            f"Model {name} cannot be copied ({brief(error)}). Give it a get_config method."
        ) from error
    return copy


def fit(
    network: Any,
    data: tuple[Array, Array],
    epochs: int,
    learning_rate: float,
    on_epoch: Callable[[], object],
    *,
    from_logits: bool,
) -> None:
    single = network(data[0][:2]).shape[-1] == 1
    loss = keras.losses.BinaryCrossentropy if single else keras.losses.SparseCategoricalCrossentropy
    network.compile(
        keras.optimizers.Adam(learning_rate), loss(from_logits=from_logits), steps_per_execution=32
    )
    callback = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: on_epoch())
    network.fit(*data, 128, epochs, verbose=0, callbacks=[callback])
