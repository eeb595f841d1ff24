"""Models that give outputs only: TFLite and ONNX files in their real runtimes, and callables."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array, pad_rows
from ..core.environment import native_logs_muted
from ..core.errors import InputError, log, reading, require
from .base import Model, file_hash, only
from .recipes import from_files


def _in_fixed_batches(run: Callable[[Array], Array], inputs: Array, size: int) -> Array:
    """Run batches of exactly `size`, filling the last with copies of its last input."""
    batches = (pad_rows(inputs[at : at + size], size) for at in range(0, len(inputs), size))
    return np.concatenate([run(batch) for batch in batches])[: len(inputs)]


class _File(Model):
    def __init__(self, path: Path, **options: Any) -> None:
        super().__init__(**options)
        self._file = path.resolve()
        with reading(path, "a model", "Check the file."):
            self._hash = file_hash(path)

    def fingerprint(self) -> str:
        return self._hash

    def recipe(self) -> Callable[[], Model]:
        return from_files(self._file, self._options())


class TFLiteModel(_File):
    """Integer inputs and outputs are scaled as the file says."""

    def __init__(self, path: Path, **options: Any) -> None:
        super().__init__(path, **options)
        runtime = require("ai_edge_litert.interpreter", "tflite")
        with reading(path, "a TFLite model", "Convert it again."), native_logs_muted():
            self._interpreter = runtime.Interpreter(model_content=path.read_bytes())
            self._interpreter.allocate_tensors()
        self._input = only(self._interpreter.get_input_details(), "input", self.name)
        self._output = only(self._interpreter.get_output_details(), "output", self.name)
        self.input_shape = tuple(
            int(n) if n > 0 else None for n in self._input["shape_signature"][1:]
        )
        self._allocated = tuple(self._input["shape"])
        self.batch_independent = self._allocated[0] == 1

    def _forward(self, inputs: Array) -> tuple[Array, None]:
        values, dtype = self.arrange(inputs), self._input["dtype"]
        if np.issubdtype(dtype, np.integer):
            scale, zero = self._input["quantization"]
            values = np.rint(values / (scale or 1)) + zero
            values = np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max)
        shape = (self._allocated[0], *values.shape[1:])
        if shape != self._allocated:
            self._interpreter.resize_tensor_input(self._input["index"], shape)
            self._interpreter.allocate_tensors()
            self._allocated = shape
        outputs = _in_fixed_batches(self._invoke, values.astype(dtype), shape[0]).astype(np.float32)
        scale, zero = self._output["quantization"]
        return (outputs - zero) * np.float32(scale or 1), None

    def _invoke(self, batch: Array) -> Array:
        self._interpreter.set_tensor(self._input["index"], batch)
        self._interpreter.invoke()
        return self._interpreter.get_tensor(self._output["index"])


class OnnxModel(_File):
    def __init__(self, path: Path, **options: Any) -> None:
        super().__init__(path, **options)
        runtime = require("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
        settings = runtime.SessionOptions()
        settings.log_severity_level = 4
        # Idle threads of one session would spin on the cores that the next model needs.
        settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
        with reading(path, "an ONNX model", "Export it again."):
            self._session = runtime.InferenceSession(path, settings, ["CPUExecutionProvider"])
        self._input = only(self._session.get_inputs(), "input", self.name)
        # Classifiers from scikit-learn give a label beside their probabilities.
        outputs = self._session.get_outputs()
        real = [o for o in outputs if o.type.startswith(("tensor(float", "tensor(double"))]
        self._output = only(real, "real-valued output", self.name).name
        sides = tuple(n if isinstance(n, int) and n > 0 else None for n in self._input.shape)
        self._rows = sides[0] if sides else None
        self.input_shape = sides[1:] or None
        self.batch_independent = self._rows == 1

    def _forward(self, inputs: Array) -> tuple[Array, None]:
        kind = self._input.type.removeprefix("tensor(").removesuffix(")")
        values = np.ascontiguousarray(self.arrange(inputs), "float32" if kind == "float" else kind)
        outputs = _in_fixed_batches(
            lambda batch: self._session.run([self._output], {self._input.name: batch})[0],
            values,
            self._rows or len(values),
        )
        return outputs.astype(np.float32), None


class CallableModel(Model):
    """A function from a float32 batch to a row of outputs per input, or a PyTorch module."""

    def __init__(self, function: Callable[[Any], Any], **options: Any) -> None:
        options["name"] = options["name"] or getattr(function, "__name__", type(function).__name__)
        super().__init__(**options)
        self.function = function
        self._hash = ""
        self._channels_first = False
        if self._is_torch_module() and function.training:  # type: ignore[attr-defined]
            raise InputError(f"Model {self.name} is in training mode. Call its eval() first.")

    def _is_torch_module(self) -> bool:
        return "torch" in sys.modules and isinstance(self.function, sys.modules["torch"].nn.Module)

    def fingerprint(self) -> str:
        """A function shows no weights, so this hashes its outputs on the first seeds."""
        return self._hash

    def _sample_outputs(self, sample: Array) -> Array:
        """A PyTorch module declares no input shape, so both layouts of an image are tried."""
        if not (self._is_torch_module() and sample.ndim == 4 and sample.shape[-1] <= 4):
            self._channels_first = False
            return super()._sample_outputs(sample)
        accepted: dict[bool, Array] = {}
        for channels_first in (False, True):
            self._channels_first = channels_first
            try:
                accepted[channels_first] = super()._sample_outputs(sample)
            except InputError:
                if channels_first and not accepted:
                    raise
        self._channels_first = False not in accepted
        if len(accepted) == 2 and not np.array_equal(accepted[False], accepted[True]):
            log.warning(
                "Model %s accepts images with channels first or last, and gets them last. If it "
                "was trained on channels first, wrap it in a function that moves them.",
                self.name,
            )
        return accepted[self._channels_first]

    def _forward(self, inputs: Array) -> tuple[Array, None]:
        batch = self.arrange(inputs)
        batch = np.moveaxis(batch, -1, 1) if self._channels_first else batch
        batch = np.array(batch, np.float32, order="C")  # A copy, which it may change.
        if self._is_torch_module():
            with sys.modules["torch"].no_grad():
                result = self.function(sys.modules["torch"].from_numpy(batch))
        else:
            result = self.function(batch)
        outputs = np.asarray(
            result.detach().cpu() if hasattr(result, "detach") else result, np.float32
        )
        self._hash = self._hash or hashlib.sha256(outputs.tobytes()).hexdigest()
        return outputs, None
