"""ONNX files, in ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.errors import needs_extra, reading
from .base import FileAdapter, Input, Loading, Pass, has_suffix, in_fixed_batches, only


class Onnx(FileAdapter):
    def __init__(self, source: Path, loading: Loading) -> None:
        super().__init__(source, loading)
        with needs_extra("onnx"):
            import onnxruntime as runtime
        runtime.disable_telemetry_events()
        settings = runtime.SessionOptions()
        settings.log_severity_level = 4
        # Idle threads of one session would spin on the cores that the next model needs.
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        with reading(source, "an ONNX model", "Export it again."):
            self._session = runtime.InferenceSession(source, settings, ["CPUExecutionProvider"])
        self._input = only(self._session.get_inputs(), "input", self.name)
        # Classifiers from scikit-learn give a label beside their probabilities.
        outputs = self._session.get_outputs()
        real = [o for o in outputs if o.type.startswith(("tensor(float", "tensor(double"))]
        self._output = only(real, "real-valued output", self.name).name
        sides = tuple(n if isinstance(n, int) and n > 0 else None for n in self._input.shape)
        self._rows = sides[0] if sides else None
        self.inputs = {self._input.name: Input(sides[1:] or None)}
        self.batch_independent = self._rows == 1

    @staticmethod
    def recognises(source: Any) -> bool:
        return has_suffix(source, ".onnx")

    def run(self, batch: Array) -> Pass:
        kind = self._input.type.removeprefix("tensor(").removesuffix(")")
        values = np.ascontiguousarray(batch, "float32" if kind == "float" else kind)
        return Pass(in_fixed_batches(self._invoke, values, self._rows or len(values)))

    def _invoke(self, batch: Array) -> Array:
        return self._session.run([self._output], {self._input.name: batch})[0]
