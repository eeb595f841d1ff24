"""The adapter for ONNX files."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ....core.devices import Device
from ....core.errors import InputError, needs_extra, reading
from ....core.files import file_hash
from ....readers.choosing import match
from ....spaces import Space
from ....spaces.columns import Column
from ..base import Loading, Pass, has_suffix, named_tensors
from ..converted import Converted, Named, compared
from ..engines.base import Engine
from ..inspection import Inspector


class Onnx(Converted):
    def __init__(self, source: Path, loading: Loading) -> None:
        with needs_extra("onnx"):
            import onnxruntime  # noqa: F401

            from .classifier import find_classifier
            from .graph import Graph
            from .session import open_session
        with reading(source, "an ONNX model", "Export it again."):
            graph = Graph(source.resolve())
            self._weight_files = graph.weight_files()
            super().__init__(source, loading)
            self.session = open_session(self.source)
            shapes, types = graph.input_shapes_and_types()
            # A column of text travels as its categories' numbers.
            self._texts = {
                n: Column()
                for n in types
                if types[n].kind == "O" and (shapes[n] or ())[1:] in ((), (1,)) and len(types) > 1
            }
            self.declare(shapes, types | dict.fromkeys(self._texts, np.float64))
            self.categories = {name: graph.categories(name) for name in self._texts}
            self.takes_missing = graph.is_classical
            self.takes_tables = graph.is_classical and len(types) > 1
            self.most_rows = 2**14 * graph.is_classical
            self._classifier = find_classifier(graph)
            self._zipped = graph.zipped_classes()
        self.engine = Engine()
        if self._classifier:
            self.loss = "crossentropy"  # It tells that even unbounded scores are for classes.
            self.class_names = [str(label) for label in self._classifier.classes]
        elif self._zipped:
            self.class_names = [str(label) for label in next(iter(self._zipped.values()))]
        elif graph.is_regressor:
            self.loss = "regressor"
        if not self._classifier and any(name.endswith("label") for name in graph.outputs):
            self.note(
                f"The label of model {self.name} cannot be matched to its scores, so only the "
                "scores are compared."
            )

    @staticmethod
    def recognises(source: Any) -> bool:
        return has_suffix(source, ".onnx")

    def hashed_files(self) -> list[Path]:
        return [self.source, *self._weight_files]

    def shipped_files(self) -> list[Path]:
        return self.hashed_files()

    def format_1_hash(self) -> str:
        return file_hash(self.source) if self._weight_files else self.fingerprint()

    def set_space(self, space: Space) -> None:
        for name, own in zip(self._texts, match([*self._texts], space.names), strict=True):
            if own is None or space.column_types[space.columns[own]].kind != "category":
                raise InputError(
                    f"Input {name!r} of {self.source} takes text. Give a table with such a column."
                )
            self._texts[name] = space.types[space.columns[own]]

    def place(self, device: str | Device) -> None:
        from .session import CUDA, open_session, providers

        wanted = providers(device)
        if (CUDA in wanted) != (CUDA in self.session.get_providers()):
            with reading(self.source, "an ONNX model", "Try --device cpu."):
                self.session = open_session(self.source, device)
        # A build with CUDA falls back to the CPU where it finds no GPU.
        self.engine.device = Device("/GPU:0") if CUDA in self.session.get_providers() else Device()

    def run(self, batch: Any) -> Pass:
        outputs = self.in_own_batches(self._invoke, self.feed(batch))
        if not (classifier := self._classifier):
            return Pass(compared(outputs))
        scores, overruled = classifier.scores(outputs)
        if overruled or classifier.by_votes:
            self.note(
                f"The label that model {self.name} gives is not always its class with the highest "
                "score. The label counts as its answer."
            )
        others = {n: own for n, own in outputs.items() if n not in classifier.score_outputs}
        return Pass(
            compared(others | {classifier.name: scores}),
            lambda output: (classifier.activation(scores) if output is scores else None, None),
        )

    def inspector(self) -> Inspector:
        import onnx

        from .inspection import OnnxInspector
        from .session import open_session

        def feed(named: Any) -> Named:
            return self.feed(named.get(None, named))

        start = partial(open_session, as_written=True)
        return OnnxInspector(onnx.load(self.source, "protobuf"), start, feed, self.rows or 1)

    def feed(self, batch: Any) -> Named:
        """A preprocessed batch as the session takes it."""
        named = self.named(batch)
        fed = {name: np.ascontiguousarray(named[name], self.inputs[name].dtype) for name in named}
        for name, column in self._texts.items():
            texts = np.array([*map(str, column.categories), ""], object)
            fed[name] = texts[np.nan_to_num(fed[name], nan=-1).astype(int)]
        return fed

    def _invoke(self, inputs: Named) -> Named:
        names = [output.name for output in self.session.get_outputs()]
        outputs = dict(zip(names, self.session.run(names, inputs), strict=True))
        for name, classes in self._zipped.items():
            outputs[name] = np.array([[row[own] for own in classes] for row in outputs[name]])
        return named_tensors(outputs)
