"""Any function from a float32 batch to a row of outputs per input."""

import hashlib
from typing import Any

import numpy as np

from ...core.arrays import Array
from .base import Adapter, Pass


class Function(Adapter):
    _hash = ""

    @staticmethod
    def recognises(source: Any) -> bool:
        return callable(source)

    def fingerprint(self) -> str:
        """A function shows no weights, so this hashes its outputs on the first seeds."""
        return self._hash

    def call(self, batch: Array) -> Any:
        return self.source(batch)

    def run(self, batch: Array) -> Pass:
        result = self.call(np.array(batch, np.float32, order="C"))  # A copy, which it may change.
        result = result.detach().cpu() if hasattr(result, "detach") else result
        outputs = np.asarray(result, np.float32)
        self._hash = self._hash or hashlib.sha256(outputs.tobytes()).hexdigest()
        return Pass(outputs)
