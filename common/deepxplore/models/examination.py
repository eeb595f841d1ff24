"""A first look at a model on a few inputs: whether it takes them, and what it gives."""

from collections.abc import Callable

from ..core.arrays import Array
from ..core.errors import InputError, brief, log


def sample_outputs(name: str, forward: Callable[[Array], Array], sample: Array) -> Array:
    """Outputs for the sample, or for its first input on which the model does not raise."""
    failure: Exception | None = None
    for rows in (sample, *sample[:, None]):
        try:
            outputs = forward(rows)
        except InputError:
            raise
        except Exception as error:
            failure = error
            continue
        if outputs.ndim == 0 or len(outputs) != len(rows):
            raise InputError(
                f"Model {name} gave an output of shape {outputs.shape} for {len(rows)} inputs. It "
                "must take a batch, and return a row per input."
            )
        return outputs
    assert failure is not None
    raise InputError(
        f"Model {name} fails on seeds of shape {sample.shape[1:]} ({brief(failure)}). Check that "
        "they are the inputs it was built for."
    ) from failure


def wants_channels_first(name: str, outputs: Callable[[bool], Array]) -> bool:
    """For a model that declares no input shape, both layouts of an image are tried."""
    try:
        last = outputs(False)
    except InputError:
        return True
    try:
        ambiguous = (first := outputs(True)).shape != last.shape or (first != last).any()
    except InputError:
        return False
    if ambiguous:
        log.warning(
            "Model %s accepts images with channels first or last, and gets them last. If it was "
            "trained on channels first, wrap it in a function that moves them.",
            name,
        )
    return False
