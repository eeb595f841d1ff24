"""TFLite files, in LiteRT. Integer inputs and outputs are scaled as the file says."""

from pathlib import Path
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.environment import native_logs_muted
from ...core.errors import needs_extra, reading
from .base import FileAdapter, Input, Loading, Pass, has_suffix, in_fixed_batches, only


class TFLite(FileAdapter):
    def __init__(self, source: Path, loading: Loading) -> None:
        super().__init__(source, loading)
        with needs_extra("tflite"):
            from ai_edge_litert.interpreter import Interpreter
        with reading(source, "a TFLite model", "Convert it again."), native_logs_muted():
            self._interpreter = Interpreter(model_content=source.read_bytes())
            self._interpreter.allocate_tensors()
        self._input = only(self._interpreter.get_input_details(), "input", self.name)
        self._output = only(self._interpreter.get_output_details(), "output", self.name)
        sides = tuple(int(n) if n > 0 else None for n in self._input["shape_signature"][1:])
        self.inputs = {self._input["name"]: Input(sides)}
        self._allocated = tuple(self._input["shape"])
        self.batch_independent = self._allocated[0] == 1

    @staticmethod
    def recognises(source: Any) -> bool:
        return has_suffix(source, ".tflite")

    def run(self, batch: Array) -> Pass:
        dtype = self._input["dtype"]
        if np.issubdtype(dtype, np.integer):
            scale, zero = self._input["quantization"]
            batch = np.rint(batch / (scale or 1)) + zero
            batch = np.clip(batch, np.iinfo(dtype).min, np.iinfo(dtype).max)
        shape = (self._allocated[0], *batch.shape[1:])
        if shape != self._allocated:
            self._interpreter.resize_tensor_input(self._input["index"], shape)
            self._interpreter.allocate_tensors()
            self._allocated = shape
        outputs = in_fixed_batches(self._invoke, batch.astype(dtype), shape[0]).astype(np.float32)
        scale, zero = self._output["quantization"]
        return Pass((outputs - zero) * np.float32(scale or 1))

    def _invoke(self, batch: Array) -> Array:
        self._interpreter.set_tensor(self._input["index"], batch)
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self._output["index"])
