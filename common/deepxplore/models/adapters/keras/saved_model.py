"""A TensorFlow SavedModel: it gives gradients, but shows no layers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ....core.environment import native_logs_muted
from ....core.errors import InputError, reading
from ...base import Model, file_hash, only
from ...recipes import from_files
from .adapter import KerasModel
from .backend import keras, tf

_REMEDY = "Export it again with model.export(folder)."
_SIDE_EFFECTS = ("PyFunc", "ReadFile", "WriteFile", "MatchingFiles", "Reader", "Rpc", "Debug")


def _refuse_side_effects(path: Path) -> None:
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    for meta in SavedModel.FromString((path / "saved_model.pb").read_bytes()).meta_graphs:
        graph = meta.graph_def
        nodes = [*graph.node, *(node for body in graph.library.function for node in body.node_def)]
        for node in nodes:
            if any(word in node.op for word in _SIDE_EFFECTS):
                raise InputError(
                    f"{path} uses {node.op}, which runs Python or touches files. If you trust "
                    "it, pass --allow-code (allow_code=True in Python)."
                )


class _Signature(keras.Model):
    def __init__(self, function: Any, argument: str, spec: Any) -> None:
        super().__init__()
        self._invoke = lambda inputs: function(**{argument: tf.cast(inputs, spec.dtype)})
        self._rows = spec.shape[0]
        self.built = True

    def call(self, inputs: Any) -> Any:
        if self._rows is None:
            return self._invoke(inputs)

        def one(row: Any) -> Any:  # The signature has a fixed batch size.
            outputs = self._invoke(tf.repeat(row[None], self._rows, axis=0))
            return tf.cast(only(tf.nest.flatten(outputs), "output", self.name)[0], tf.float32)

        return tf.map_fn(one, inputs)


class SavedModel(KerasModel):
    def __init__(self, path: Path, allow_code: bool, **options: Any) -> None:
        with reading(path, "a SavedModel", _REMEDY), native_logs_muted():
            if not allow_code:
                _refuse_side_effects(path)
            self._loaded = tf.saved_model.load(str(path))  # It owns the variables.
            signatures = self._loaded.signatures
            function = signatures.get("serving_default") or next(iter(signatures.values()))
        arguments = function.structured_input_signature[1]
        spec = only(tf.nest.flatten(arguments), "input", str(path))
        super().__init__(_Signature(function, next(iter(arguments)), spec), **options)
        self.input_shape = tuple(spec.shape[1:])
        self._folder = path.resolve()
        self._hash = file_hash(path / "saved_model.pb", *sorted(path.glob("variables/*")))

    def fingerprint(self) -> str:
        return self._hash

    def recipe(self) -> Callable[[], Model]:
        return from_files(self._folder, self._options())
