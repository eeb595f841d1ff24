"""What the inner tensors and raw outputs of two detectors add to their boxes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.errors import brief
from ....models.adapters.detection.base import Detector, Wrapped
from ....models.adapters.nested import leaves
from ..inside import Inside, dissect
from ..layers import Dissection
from .suspects import Case

_FREE_SIZE = {"height": 256, "width": 256}
"""All inner tensors are held at once, so a model that takes any size gets a small one."""


def _batch(detector: Detector, photos: Sequence[Array], rows: Array) -> Any:
    sized = detector if detector.size else detector.reading(**_FREE_SIZE)
    each = [sized.tensor(photos[row]) for row in rows]
    if isinstance(each[0], dict):
        return {name: np.concatenate([one[name] for one in each]) for name in each[0]}
    return np.concatenate([one[:1] for one in each])


def look_inside(
    detectors: Sequence[Detector], worst: Sequence[Array], seeds: Sequence[Array]
) -> Inside:
    """A quantised copy gets plain seeds, since even a sound one clips the worst photographs."""
    precision = None
    try:
        source, copy = (detector.inspector() for detector in detectors)
        precision = copy.precision if copy else None
        if not (source and copy) or source.precision == "int8":
            return Inside(precision, note="Judged on the boxes alone: not both show their layers.")
        photos = seeds if precision == "int8" else worst
        source.name, copy.name, rows = detectors[0].name, detectors[1].name, np.arange(len(photos))
        arrange = [partial(_batch, detector, photos) for detector in detectors]
        dissection = Dissection(arrange, [source, copy], rows, same_kind=False)
        if len(dissection.matches) < 3:
            raise ValueError("the copy's cannot be matched to the source's")
        return dissect(dissection, precision, rows)
    except Exception as error:  # Whatever a runtime makes of a graph with its tensors exposed.
        why = f"the inner tensors cannot be compared ({brief(error)})"
        return Inside(precision, note=f"Judged on the boxes alone: {why}.")


def get_the_same(detectors: Sequence[Detector], photo: Array) -> bool:
    """Whether both models get the same values, in whatever layout."""
    tensors = (next(iter(leaves(detector.tensor(photo)))) for detector in detectors)
    first, second = (np.sort(tensor, axis=None) for tensor in tensors)
    return np.array_equal(first, second)


def flattened_scores(copy: Detector, cases: Sequence[Case]) -> str | None:
    """One 8-bit grid for pixels and for scores leaves the scores a step or two."""
    if not isinstance(copy, Wrapped) or len(outputs := copy.outputs(cases[0].photo)[0]) > 1:
        return None
    step = np.diff(np.unique(np.append([*outputs.values()], 0))).min(initial=np.inf)
    if not 0.2 < step < np.inf:
        return None
    return (
        "int8 flattens the copy's scores: they share a tensor with its boxes, whose values move in "
        f"steps of {step:.2g}. Leave that tensor in float, or give scores and boxes an output each."
    )
