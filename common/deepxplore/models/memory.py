"""What a costly model gave on recent inputs, so that it is not asked twice."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from ..core.arrays import Array

_MOST_BYTES = 2**25

Compute = Callable[[Array], Mapping[Hashable, Array]]


class Memory:
    """It is off outside a run, where the user may change a model's weights between two calls."""

    def __init__(self) -> None:
        self.on = False
        self._rows = OrderedDict[tuple[Hashable, bytes], Array]()
        self._bytes = 0

    def recall(self, names: Sequence[Hashable], inputs: Array, compute: Compute) -> list[Array]:
        """These results, computed for the inputs that lack one. All that it gives is kept."""
        if not self.on or not len(inputs):
            return [*map(compute(inputs).__getitem__, names)]
        keys = [hashlib.sha256(np.ascontiguousarray(row).data).digest() for row in inputs]
        new = {k: at for at, k in enumerate(keys) if any((n, k) not in self._rows for n in names)}
        for name, rows in compute(inputs[[*new.values()]]).items() if new else ():
            for key, row in zip(new, rows, strict=True):
                self._bytes += row.nbytes - self._rows.pop((name, key), row[:0]).nbytes
                self._rows[name, key] = row.copy()
        results = [np.stack([self._rows[name, key] for key in keys]) for name in names]
        while self._bytes > _MOST_BYTES:
            self._bytes -= self._rows.popitem(last=False)[1].nbytes
        return results
