"""Keeps a call from changing a Keras model's variables."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras

from ....core.errors import InputError


@contextmanager
def unchanged(network: Any, stand_ins: Sequence[tuple[Any, Any]] = ()) -> Iterator[None]:
    """A model that tries is refused, since it would only seem to repeat its answers here."""
    with keras.StatelessScope(stand_ins) as scope:
        before = dict(scope.state_mapping)
        yield
    if any(before.get(key) is not value for key, value in scope.state_mapping.items()):
        raise InputError(
            f"Model {network.name} changes its own state when it is called, so no finding would "
            "hold. Switch off its dropout or other randomness, and its stateful layers."
        )
