"""Checks that models suit the seeds and each other."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.space import Space
from .base import Model
from .outputs import OUTPUTS, task


def prepare_models(
    models: Sequence[Model], space: Space, sample: Array, output: str | None = None
) -> None:
    """Check each model on the seeds, and all against each other.

    `output` is what such models are known to give. It overrules a guess at another task.
    """
    eight_bit = not space.has_columns and (space.low, space.high, space.grid) == (0, 255, 1)
    for model in models:
        if eight_bit and model.preprocess is None and not model.rescales:
            raise InputError(
                f"The seeds are 8-bit images, and model {model.name} shows no rescaling of its "
                "own. Say what it was trained on with --preprocess (preprocess= in Python): unit "
                "(divide by 255), tf (-1 to 1), caffe, torch, or none (0 to 255)."
            )
        if (
            isinstance(model.preprocess, str)
            and model.preprocess != "none"
            and np.max(space.high) <= 1
        ):
            raise InputError(
                f"Preprocessing {model.preprocess!r} of model {model.name} expects values from 0 "
                "to 255, but the seeds are at most 1. Give raw seeds, or --preprocess none."
            )
        model.prepare(sample)
    first = next((model for model in models if model.layers()), models[0])
    if output is None and first.layers() and first.output == "regression":
        # A copy that shows only values does what its Keras source does.
        output, doubted = first.output, [model for model in models if not model.layers()]
    else:
        doubted = list(models)
    for model in doubted:
        if output and model.output_inferred and task(model.output) != task(output):
            model.overrule_output(output, sample)
    for model in models:
        if model.width != first.width:
            raise InputError(
                f"Model {first.name} gives outputs of shape ({first.width},), but model "
                f"{model.name} gives ({model.width},). Compare models for the same task."
            )
        if task(model.output) != task(first.output):
            raise InputError(
                f"Model {first.name} seems to give {OUTPUTS[str(first.output)]}, but model "
                f"{model.name} {OUTPUTS[str(model.output)]}. Say what each gives with --output."
            )
