"""Everything that defines a search, checked and with defaults filled in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..constraints import CONSTRAINTS, Constraint
from ..core.arrays import Array
from ..core.errors import InputError, log
from ..core.seeds import Seeds
from ..core.space import Space
from ..criteria import Criterion
from ..judging.tracker import Tracker
from ..methods import METHODS, Method
from ..models.base import Model
from ..models.outputs import OUTPUTS
from ..oracles.base import Labels, MultiLabel, Oracle, Tolerance

# Larger inputs than this get fewer rows, since a step holds about a dozen copies of the batch.
_ROW_BYTES = 2**16


@dataclass(frozen=True)
class Problem:
    models: Sequence[Model]
    oracle: Oracle
    constraint: Constraint
    method: Method
    criteria: Sequence[Criterion | None]
    shrink: bool
    requested_batch_size: int | None

    @property
    def batch_size(self) -> int:
        """Unless one was requested, it shrinks with a model that runs out of memory."""
        return self.requested_batch_size or choose_batch_size(self.models, self.constraint.space)

    @property
    def device(self) -> str:
        return "gpu" if any(model.device.kind == "gpu" for model in self.models) else "cpu"

    def new_tracker(self) -> Tracker:
        return Tracker(self.models, self.criteria)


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
        if output and model.output_inferred and _task(model.output) != _task(output):
            model.overrule_output(output, sample)
    for model in models:
        if model.width != first.width:
            raise InputError(
                f"Model {first.name} gives outputs of shape ({first.width},), but model "
                f"{model.name} gives ({model.width},). Compare models for the same task."
            )
        if _task(model.output) != _task(first.output):
            raise InputError(
                f"Model {first.name} seems to give {OUTPUTS[str(first.output)]}, but model "
                f"{model.name} {OUTPUTS[str(model.output)]}. Say what each gives with --output."
            )


def _task(output: str | None) -> str:
    return str(output) if output in ("regression", "multilabel") else "classes"


def choose_oracle(models: Sequence[Model], seeds: Seeds, tolerance: float | None) -> Oracle:
    task = _task(models[0].output)
    if task != "regression":
        if tolerance is not None:
            raise InputError(
                f"A tolerance is for regression, but model {models[0].name} seems to give "
                f"{OUTPUTS[str(models[0].output)]}. Drop it, or add --output regression."
            )
        return MultiLabel() if task == "multilabel" else Labels()
    if tolerance is None:
        sample = seeds.sample(128)
        scores = np.stack([model.scores(sample) for model in models])
        scores = scores[:, np.isfinite(scores).all(axis=(0, 2))]
        spread = float(scores.std(axis=1).max()) if scores.size else 0.0
        tolerance = float(f"{spread / 2:.2g}") or 1.0
        log.info(
            "Outputs more than %g apart count as a disagreement (half their standard deviation "
            "over the first seeds). Set your own with --tolerance.",
            tolerance,
        )
    return Tolerance(tolerance)


def choose_constraint(constraint: Constraint | str, space: Space) -> Constraint:
    if isinstance(constraint, str):
        if constraint not in CONSTRAINTS:
            choices = ", ".join(CONSTRAINTS)
            raise InputError(f"There is no constraint {constraint!r}. Choose from {choices}.")
        constraint = CONSTRAINTS[constraint]()
    if not isinstance(constraint, Constraint):
        raise InputError(f"constraint must be like dx.Lighting(), not {constraint!r}.")
    return constraint.bind(space)


def choose_method(method: Method | str) -> Method:
    if isinstance(method, Method):
        return method
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    chosen: Method = METHODS[method]()
    return chosen


def choose_batch_size(models: Sequence[Model], space: Space) -> int:
    most = max(model.device.most_rows for model in models)
    fitting = most * _ROW_BYTES // (space.size * np.dtype(space.dtype).itemsize)
    return max(1, min(most, fitting, 2 * min(model.batch_size for model in models)))
