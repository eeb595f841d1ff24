"""A search as the loop takes it: loaded models, and parts with nothing left open."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..constraints import Constraint
from ..criteria import Criterion
from ..judging.claims import Claim
from ..judging.gate import Gate
from ..judging.tracker import Tracker
from ..methods import Method
from ..models.base import Model
from ..oracles import Oracle
from ..spaces import Space

# Larger inputs or scores get fewer rows, since a step holds about a dozen copies of the batch.
_ROW_BYTES = 2**16


@dataclass(frozen=True)
class Problem:
    models: Sequence[Model]
    claim: type[Claim]
    oracle: Oracle
    constraint: Constraint
    method: Method
    criteria: Sequence[Criterion | None]
    shrink: bool
    requested_batch_size: int | None

    @property
    def batch_size(self) -> int:
        """Unless one was requested, it shrinks with a model that runs out of memory."""
        space, wished = self.constraint.space, self.constraint.batch_size
        if wished:  # A step weighs two dozen swaps for each row.
            wished = max(1, min(wished, 2**18 // (space.size + 24 * self.models[0].width)))
        return self.requested_batch_size or wished or choose_batch_size(self.models, space)

    @property
    def device(self) -> str:
        return "gpu" if any(model.batching.device.kind == "gpu" for model in self.models) else "cpu"

    def gate(self) -> Gate:
        return Gate(self.claim(self.models, self.oracle, self.constraint), self.constraint)

    def new_tracker(self) -> Tracker:
        return Tracker(self.models, self.criteria)


def choose_batch_size(models: Sequence[Model], space: Space) -> int:
    most = max(model.batching.device.most_rows for model in models)
    row_bytes = max(space.size * np.dtype(space.dtype).itemsize, 4 * models[0].width)
    fitting = most * _ROW_BYTES // row_bytes
    return max(1, min(most, fitting, 2 * min(model.batching.size for model in models)))
