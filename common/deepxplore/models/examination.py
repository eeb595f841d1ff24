"""A short examination of a model, before anything rests on its answers."""

from collections.abc import Callable, Mapping

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, brief

# As a share of the largest score. Sums on a GPU, or in another batch, differ by less.
_FLOAT_ERROR = 1e-4
_ROUNDING_ERROR = 0.05


class UnrepeatableError(InputError):
    """A model does not repeat its answers. `in_copy` is set where a check blames the copy."""

    in_copy = False


def sample_outputs(
    name: str, forward: Callable[[Array], Mapping[str, Array]], sample: Array
) -> tuple[Array, dict[str, Array]]:
    """The sample, or its first input on which the model does not raise, and the outputs for that.

    Outputs without a row per input, such as a loss, are left out.
    """
    failure: Exception | None = None
    for rows in (sample, *sample[:, None]):
        try:
            outputs = forward(rows)
        except InputError:
            raise
        except Exception as error:
            failure = error
            continue
        kept = {key: own for key, own in outputs.items() if own.shape[:1] == (len(rows),)}
        if not kept:
            shapes = ", ".join(str(own.shape) for own in outputs.values())
            gave = f"an output of shape {shapes}" if shapes else "no numbers"
            raise InputError(
                f"Model {name} gave {gave} for {len(rows)} inputs. It must take a batch, and "
                "return a row per input."
            )
        return rows, kept
    assert failure is not None
    raise InputError(
        f"Model {name} fails on seeds of shape {sample.shape[1:]} ({brief(failure)}). Check that "
        "they are the inputs it was built for."
    ) from failure


def _difference(first: Array, second: Array) -> float:
    """The largest one, as a share of the largest score. Inputs that fail are left out."""
    finite = np.isfinite(first) & np.isfinite(second)
    first, second = first[finite].astype(np.float64), second[finite]
    return float(np.abs(first - second).max(initial=0) / (np.abs(first).max(initial=0) or 1))


def examine(name: str, scores: Callable[[Array], Array], sample: Array) -> tuple[bool, list[str]]:
    """Whether an input's scores are the same in any batch, and what the user should know.

    A model that does not repeat its answers is refused, since no finding on it would hold.
    """
    together = scores(sample)
    alone = np.concatenate([scores(row) for row in sample[:3, None]])
    again = np.concatenate([scores(row) for row in sample[2::-1, None]])[::-1]
    if max(_difference(alone, again), _difference(together, scores(sample))) > _FLOAT_ERROR:
        raise UnrepeatableError(
            f"Model {name} answers differently when it gets the same input again, so no finding "
            "would hold. Switch off its dropout or other randomness, and reset any state that it "
            "keeps between calls."
        )
    notes, by_batch = [], _difference(alone, together[:3])
    if by_batch > _ROUNDING_ERROR:
        notes.append(
            f"Model {name} answers differently in a batch than alone, as with batch normalisation "
            "in training mode. Findings are judged on each input alone."
        )
    if failed := int((~np.isfinite(together).all(axis=1)).sum()):
        notes.append(f"Model {name} fails or gives NaN on {failed} of {len(sample)} sample seeds.")
    return by_batch <= _FLOAT_ERROR, notes
