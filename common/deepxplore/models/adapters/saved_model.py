"""A TensorFlow SavedModel: it gives gradients, but shows no layers."""

from pathlib import Path
from typing import Any

from ...core.environment import native_logs_muted
from ...core.errors import InputError, reading
from .base import FileAdapter, Input, Loading, Pass, only

_GRAPH = "saved_model.pb"
_REMEDY = "Export it again with model.export(folder)."
_SIDE_EFFECTS = ("PyFunc", "ReadFile", "WriteFile", "MatchingFiles", "Reader", "Rpc", "Debug")


def _refuse_side_effects(path: Path) -> None:
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    for meta in SavedModel.FromString((path / _GRAPH).read_bytes()).meta_graphs:
        graph = meta.graph_def
        nodes = [*graph.node, *(node for body in graph.library.function for node in body.node_def)]
        for node in nodes:
            if any(word in node.op for word in _SIDE_EFFECTS):
                raise InputError(
                    f"{path} uses {node.op}, which runs Python or touches files. If you trust "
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
        arguments = self._function.structured_input_signature[1]
        self._argument, self._spec = only([*arguments.items()], "input", self.name)
        self.inputs = {self._argument: Input(tuple(self._spec.shape[1:]))}

    @staticmethod
    def recognises(source: Any) -> bool:
        return isinstance(source, Path) and (source.name == _GRAPH or (source / _GRAPH).is_file())

    def hashed_files(self) -> list[Path]:
        return [self.source / _GRAPH, *sorted(self.source.glob("variables/*"))]

    def run(self, batch: Any) -> Pass:
        from .engines.tensorflow import tf

        def invoke(inputs: Any) -> Any:
            outputs = self._function(**{self._argument: tf.cast(inputs, self._spec.dtype)})
            return tf.cast(only(tf.nest.flatten(outputs), "output", self.name), tf.float32)

        if (rows := self._spec.shape[0]) is None:
            return Pass(invoke(batch))
        return Pass(tf.map_fn(lambda row: invoke(tf.repeat(row[None], rows, axis=0))[0], batch))
