"""A TensorFlow SavedModel: it gives gradients, but shows no layers."""

from pathlib import Path
from typing import Any

import numpy as np

from ...core.environment import native_logs_muted
from ...core.errors import InputError, reading
from ...core.files import file_hash
from .base import FileAdapter, Input, Loading, Pass
from .saved_model_operators import refused_operators

_GRAPH = "saved_model.pb"
_REMEDY = "Export it again with model.export(folder)."


def _refuse_side_effects(path: Path) -> None:
    if refused := sorted(set(refused_operators((path / _GRAPH).read_bytes()))):
        raise InputError(
            f"{path} uses {', '.join(refused)}, which may run code or touch files. If you trust "
            "it, pass --allow-code (allow_code=True in Python)."
        )


class SavedModel(FileAdapter):
    batch_independent = True

    def __init__(self, source: Path, loading: Loading) -> None:
        from .engines.tensorflow import TensorFlow, tf

        folder = source if source.is_dir() else source.parent
        super().__init__(folder, loading)
        self.engine = TensorFlow()
        with reading(folder, "a SavedModel", _REMEDY), native_logs_muted():
            if not loading.allow_code:
                _refuse_side_effects(folder)
            self._loaded = tf.saved_model.load(str(folder))  # It owns the variables.
            signatures = self._loaded.signatures
            self._function = signatures.get("serving_default") or next(iter(signatures.values()))
        self._specs = self._function.structured_input_signature[1]
        self.inputs = {name: self._declared(name, spec) for name, spec in self._specs.items()}
        # Text, such as the name of the predicted class, is no score.
        outputs = self._function.structured_outputs
        self._outputs = [name for name in sorted(outputs) if outputs[name].dtype != tf.string]
        if not self.inputs or not self._outputs:
            raise InputError(f"{folder} does not map numbers to numbers. {_REMEDY}")

    def _declared(self, name: str, spec: Any) -> Input:
        if spec.shape.rank == 0 or not (spec.dtype.is_numeric or spec.dtype.is_bool):
            raise InputError(
                f"Input {name!r} of {self.source} has type {spec.dtype.name} and shape "
                f"{spec.shape}, so it is no batch of numbers. Export a signature that takes one."
            )
        dtype = np.float32 if "float16" in spec.dtype.name else spec.dtype.as_numpy_dtype
        return Input(None if spec.shape.rank is None else tuple(spec.shape[1:]), dtype)

    @staticmethod
    def recognises(source: Any) -> bool:
        return isinstance(source, Path) and (source.name == _GRAPH or (source / _GRAPH).is_file())

    def hashed_files(self) -> list[Path]:
        return [*self._graph_and_variables(), *sorted(self.source.glob("assets/*"))]

    def format_1_hash(self) -> str:
        return file_hash(*self._graph_and_variables())

    def _graph_and_variables(self) -> list[Path]:
        return [self.source / _GRAPH, *sorted(self.source.glob("variables/*"))]

    def run(self, batch: Any) -> Pass:
        from .engines.tensorflow import tf

        def invoke(inputs: dict[str, Any]) -> dict[str, Any]:
            typed = {name: tf.cast(inputs[name], own.dtype) for name, own in self._specs.items()}
            outputs = self._function(**typed)
            return {name: tf.cast(outputs[name], tf.float32) for name in self._outputs}

        def invoke_alone(row: dict[str, Any]) -> dict[str, Any]:
            outputs = invoke({name: tf.repeat(row[name][None], rows, axis=0) for name in row})
            return {name: own[0] for name, own in outputs.items()}

        inputs = batch if isinstance(batch, dict) else dict.fromkeys(self._specs, batch)
        rows = max(own.shape[0] or 0 if own.shape.rank else 0 for own in self._specs.values())
        types = dict.fromkeys(self._outputs, tf.float32)
        found = (
            tf.map_fn(invoke_alone, inputs, fn_output_signature=types) if rows else invoke(inputs)
        )
        return Pass(found if len(found) > 1 else found[self._outputs[0]])
