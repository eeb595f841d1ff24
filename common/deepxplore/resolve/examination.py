"""A short examination of a model, before anything rests on its answers."""

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.tolerances import FLOAT_ERROR, HALF_PRECISION_ERROR
from ..models.base import Model


class UnrepeatableError(InputError):
    """A model does not repeat its answers. `position` is its place among the models."""

    position = 0


def _difference(first: Array, second: Array) -> float:
    """The largest one, as a share of the largest score. Inputs that fail are left out."""
    finite = np.isfinite(first) & np.isfinite(second)
    first, second = first[finite].astype(np.float64), second[finite]
    return float(np.abs(first - second).max(initial=0) / (np.abs(first).max(initial=0) or 1))


def is_batch_independent(model: Model, position: int, sample: Array, notes: list[str]) -> bool:
    """A model that does not repeat its answers is refused, since no finding on it would hold."""
    together = model.scores(sample)
    alone = np.concatenate([model.scores(row) for row in sample[:3, None]])
    # Randomness or state would have shown by now.
    if (
        model.batching.costly
        and np.isfinite(together).all()
        and _difference(alone, together[:3]) <= FLOAT_ERROR
    ):
        return True
    again = np.concatenate([model.scores(row) for row in sample[2::-1, None]])[::-1]
    if max(_difference(alone, again), _difference(together, model.scores(sample))) > FLOAT_ERROR:
        error = UnrepeatableError(
            f"Model {model.name} answers differently when it gets the same input again, so no "
            "finding would hold. Switch off its dropout or other randomness, and reset any state "
            "that it keeps between calls."
        )
        error.position = position
        raise error
    by_batch = _difference(alone, together[:3])
    if by_batch > HALF_PRECISION_ERROR:
        notes.append(
            f"Model {model.name} answers differently in a batch than alone, as is normal for "
            "dynamic quantisation. Findings are judged on each input alone."
        )
    if failed := int((~np.isfinite(together).all(axis=1)).sum()):
        notes.append(
            f"Model {model.name} fails or gives NaN on {failed} of {len(sample)} sample seeds."
        )
    return by_batch <= FLOAT_ERROR
