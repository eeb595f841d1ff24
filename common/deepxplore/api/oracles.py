"""The oracle that follows from what the models give."""

from collections.abc import Sequence

import numpy as np

from ..core.errors import InputError
from ..core.seeds import Seeds
from ..models.base import Model
from ..models.outputs import OUTPUTS
from ..oracles import Labels, MultiLabel, Oracle, Tolerance


def default_oracle(
    models: Sequence[Model], seeds: Seeds, tolerance: float | None, notes: list[str]
) -> Oracle:
    """What it has to guess is added to `notes`."""
    _refuse_doubts(models)
    head = models[0].heads[0]
    if head.task != "regression":
        if tolerance is not None:
            raise InputError(
                f"A tolerance is for regression, but model {models[0].name} seems to give "
                f"{OUTPUTS[head.kind]}. Drop it, or add --output regression."
            )
        return MultiLabel() if head.task == "multilabel" else Labels()
    if tolerance is None:
        sample = seeds.spread(128)
        scores = np.stack([model.scores(sample) for model in models])
        scores = scores[:, np.isfinite(scores).all(axis=(0, 2))]
        spread = float(scores.std(axis=1).max()) if scores.size else 0.0
        tolerance = float(f"{spread / 2:.2g}") or 1.0
        notes.append(
            f"Outputs more than {tolerance:g} apart count as a disagreement (half their standard "
            "deviation over a sample of the seeds). Set your own with --tolerance."
        )
    return Tolerance(tolerance)


def _refuse_doubts(models: Sequence[Model]) -> None:
    """One model whose output is plain settles it for the others."""
    for heads in zip(*(model.heads for model in models), strict=True):
        if all(head.doubt for head in heads):
            which = f"output {heads[0].name!r}" if len(models[0].heads) > 1 else "output"
            raise InputError(
                f"What the {which} of model {models[0].name} means is unclear: {heads[0].doubt}. "
                "Say it with --output (output= in Python): logits, regression, embedding or "
                "segmentation."
            )
