"""ONNX files, in ONNX Runtime."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ....core.devices import Device
from ....core.errors import InputError, needs_extra, reading
from ....core.files import real_path
from ....readers.choosing import match
from ....spaces import Space
from ....spaces.columns import Column
from ..base import Loading, Pass, has_suffix, named_tensors
from ..converted import Converted, Named, numeric
from ..engines.base import Engine
from ..inspection import Inspector

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


class Onnx(Converted):
    def __init__(self, source: Path, loading: Loading) -> None:
        with needs_extra("onnx"):
            import onnxruntime  # noqa: F401

            from .classifier import find_classifier
            from .graph import Graph
            from .rounding import precision_of
        with reading(source, "an ONNX model", "Export it again."):
            graph = Graph(real_path(source))
            self._weight_files = graph.weight_files()
            super().__init__(source, loading)
            graph = graph.without_links(self)
            self._file = graph.path
            self.session = _open_session(self._file)
            shapes, types = graph.input_shapes_and_types()
            # A column of text travels as its categories' numbers.
            single = [name for name in shapes if (shapes[name] or ())[1:] in ((), (1,))]
            self._texts = {n: Column() for n in single if types[n].kind == "O" and len(types) > 1}
            self.declare(shapes, types | dict.fromkeys(self._texts, np.float64))
            self.categories = {name: graph.categories(name) for name in self._texts}
            self.takes_missing = graph.is_classical
            self.takes_tables = graph.is_classical and len(types) > 1
            self.most_rows = 2**14 if graph.is_classical else 0
            self._classifier = find_classifier(graph)
            self._zipped, self.precision = graph.zipped_classes(), precision_of(graph.model.graph)
        self.engine, self.output_names = Engine(), [*graph.outputs]
        if self._classifier:
            self.loss = "crossentropy"  # It tells that even unbounded scores are for classes.
            self.class_names = [str(label) for label in self._classifier.classes]
            self.gives_labels = True
        elif self._zipped:
            self.class_names = [str(label) for label in next(iter(self._zipped.values()))]
        elif graph.is_regressor:
            self.loss = "regressor"
        if not self._classifier and any(name.endswith("label") for name in graph.outputs):
            self.note(
                f"The label of model {self.name} cannot be matched to its scores, so the two "
                "are compared apart."
            )

    @staticmethod
    def recognises(source: Any) -> bool:
        return has_suffix(source, ".onnx")

    def hashed_files(self) -> list[Path]:
        return [self.source, *self._weight_files]

    def shipped_files(self) -> list[Path]:
        return self.hashed_files()

    def set_space(self, space: Space) -> None:
        texts = {}
        for name, found in zip(self._texts, match([*self._texts], space.names), strict=True):
            if found is None or space.column_types[space.columns[found]].kind != "category":
                raise InputError(
                    f"Input {name!r} of {self.source} takes text. Give a table with such a column."
                )
            texts[name] = space.types[space.columns[found]]
        self._texts = texts

    def place(self, device: str | Device) -> None:
        from onnxruntime import get_available_providers

        allowed = (device.kind if isinstance(device, Device) else device) != "cpu"
        cuda = allowed and _CUDA in get_available_providers()
        if cuda != (_CUDA in self.session.get_providers()):
            with reading(self.source, "an ONNX model", "Try --device cpu."):
                self.session = _open_session(self._file, cuda=cuda)
        # A build with CUDA falls back to the CPU where it finds no GPU.
        self.engine.device = Device("/GPU:0") if _CUDA in self.session.get_providers() else Device()

    def run(self, batch: Any) -> Pass:
        outputs = self.in_fixed_batches(self._invoke, self._feed(batch))
        if not (classifier := self._classifier):
            return Pass(numeric(outputs), returned=outputs)
        scores, overruled = classifier.scores(outputs)
        if overruled or classifier.by_votes:
            self.note(
                f"The label that model {self.name} gives is not always its class with the highest "
                "score. The label counts as its answer."
            )
        taken = (*classifier.score_outputs, classifier.label_output)
        others = {name: outputs[name] for name in outputs if name not in taken}
        return Pass(
            numeric(others | {classifier.name: scores}),
            lambda output: (classifier.activation(scores) if output is scores else None, None),
            returned=others | {"predict": outputs[classifier.label_output]},
        )

    def inspector(self, feed: Callable[[Any], Named] | None = None) -> Inspector:
        import onnx

        from .inspection import OnnxInspector

        start = partial(_open_session, as_written=True)
        model = onnx.load(self._file, "protobuf")
        return OnnxInspector(model, start, feed or self._feed, self.rows or 1)

    def _feed(self, batch: Any) -> Named:
        """A preprocessed batch as the session takes it."""
        named = self.named(batch)
        fed = {name: np.ascontiguousarray(named[name], self.inputs[name].dtype) for name in named}
        for name, column in self._texts.items():
            texts = np.array([*map(str, column.categories), ""], object)
            fed[name] = texts[np.nan_to_num(fed[name], nan=-1).astype(int)]
        return fed

    def invoke(self, inputs: Named) -> Named:
        return self._invoke(self._feed(inputs))

    def _invoke(self, inputs: Named) -> Named:
        names = [output.name for output in self.session.get_outputs()]
        outputs = dict(zip(names, self.session.run(names, inputs), strict=True))
        for name, classes in self._zipped.items():
            outputs[name] = np.array([[row[key] for key in classes] for row in outputs[name]])
        return named_tensors(outputs)


def _open_session(model: Path | bytes, *, cuda: bool = False, as_written: bool = False) -> Any:
    """`as_written` switches off the runtime's shortcuts on integers, which add errors."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = 4
    # Idle threads of one session would spin on the cores that the next model needs.
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if as_written:
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        settings.add_session_config_entry("session.disable_quant_qdq", "1")
        # Without VNNI, sums of 8-bit products saturate.
        settings.add_session_config_entry("session.x64quantprecision", "1")
    # TF32's error would be as large as the gate's margin.
    providers = [(_CUDA, {"use_tf32": "0"}), (_CPU, {})] if cuda else [(_CPU, {})]
    session = onnxruntime.InferenceSession(model, settings, providers)
    session.disable_fallback()  # One bad input must not move it to the CPU for good.
    return session
