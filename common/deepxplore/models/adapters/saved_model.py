"""A TensorFlow SavedModel: it gives gradients, but shows no layers."""

from pathlib import Path
from typing import Any

import numpy as np

from ...core.environment import native_logs_muted
from ...core.errors import InputError, reading
from .base import FileAdapter, Input, Loading, Pass
from .saved_model_operators import screen

_GRAPH = "saved_model.pb"
_REMEDY = "Export it again with model.export(folder)."


class SavedModel(FileAdapter):
    batch_independent = True

    def __init__(self, source: Path, loading: Loading) -> None:
        from .engines.tensorflow import TensorFlow, tf

        folder = source if source.is_dir() else source.parent
        super().__init__(folder, loading)
        self.engine = TensorFlow()
        with reading(folder, "a SavedModel", _REMEDY), native_logs_muted():
            if not loading.allow_code:
                screen(folder / _GRAPH)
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
        variables, assets = (sorted(self.source.glob(f"{x}/*")) for x in ("variables", "assets"))
        return [self.source / _GRAPH, *variables, *assets]

    def run(self, batch: Any) -> Pass:
        from .engines.tensorflow import tf

        def invoke(inputs: dict[str, Any]) -> dict[str, Any]:
            typed = {name: tf.cast(inputs[name], self._specs[name].dtype) for name in self._specs}
            outputs = self._function(**typed)
            return {name: tf.cast(outputs[name], tf.float32) for name in self._outputs}

        def invoke_alone(row: dict[str, Any]) -> dict[str, Any]:
            outputs = invoke({name: tf.repeat(row[name][None], rows, axis=0) for name in row})
            return {name: outputs[name][0] for name in outputs}

        inputs = batch if isinstance(batch, dict) else dict.fromkeys(self._specs, batch)
        rows = max(spec.shape[0] or 0 if spec.shape.rank else 0 for spec in self._specs.values())
        if rows:  # It takes only this batch size.
            types = dict.fromkeys(self._outputs, tf.float32)
            found = tf.map_fn(invoke_alone, inputs, fn_output_signature=types)
        else:
            found = invoke(inputs)
        return Pass(found if len(found) > 1 else found[self._outputs[0]])
