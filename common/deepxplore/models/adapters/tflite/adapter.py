"""TFLite files, in LiteRT. Integer inputs and outputs are scaled as the file says."""

from pathlib import Path
from typing import Any

import numpy as np

from ....core.errors import needs_extra, reading
from ..base import Loading, Pass, has_suffix
from ..converted import Converted, Named, numeric
from ..inspection import Inspector
from .quantisation import dequantised, is_quantised, misfit, quantised


class TFLite(Converted):
    def __init__(self, source: Path, loading: Loading) -> None:
        super().__init__(source, loading)
        with needs_extra("tflite"):
            import ai_edge_litert.interpreter  # noqa: F401

            from .session import Session
        with reading(source, "a TFLite model", "Convert it again."):
            self.session = Session(self.source, self.source.read_bytes())
        inputs, self.output_names = (
            self.session.inputs,
            [*self.session.outputs, *self.session.custom],
        )
        self._unchecked = [name for name in inputs if is_quantised(inputs[name])]
        types = {n: np.float32 if n in self._unchecked else inputs[n]["dtype"] for n in inputs}
        self.declare({name: _shape(inputs[name]) for name in inputs}, types)

    @staticmethod
    def recognises(source: Any) -> bool:
        return has_suffix(source, ".tflite")

    def run(self, batch: Any) -> Pass:
        self._check_ranges(named := self.named(batch))
        return Pass(numeric(self.in_fixed_batches(self.invoke, named)))

    def invoke(self, inputs: Named) -> Named:
        session = self.session
        outputs = session.invoke({n: quantised(inputs[n], session.inputs[n]) for n in inputs})
        return {name: dequantised(outputs[name], session.outputs[name]) for name in outputs}

    def inspector(self) -> Inspector:
        from .inspection import TFLiteInspector, schema

        inputs = {name: details["index"] for name, details in self.session.inputs.items()}
        model = schema.ModelT.InitFromPackedBuf(content := self.source.read_bytes())
        for buffer in model.buffers:
            if buffer.offset > 1:  # Its weights follow the graph, at a place that edits would move.
                buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
                buffer.offset = buffer.size = 0
        return TFLiteInspector(self.source, model, inputs)

    def _check_ranges(self, inputs: Named) -> None:
        """On the first batch that is not blank, which is a sample of the seeds."""
        for name in [name for name in self._unchecked if inputs[name].any()]:
            self._unchecked = [other for other in self._unchecked if other != name]
            if cause := misfit(inputs[name], self.session.inputs[name]):
                self.note(
                    f"Input {name!r} of model {self.name} is quantised {cause}. Check "
                    "--preprocess, and the data on which the file was calibrated."
                )


def _shape(details: Any) -> tuple[int | None, ...]:
    """A batch axis of any length keeps its saved length, since many files cannot resize it."""
    sides = (*details["shape"][:1], *details["shape_signature"][1:])
    return tuple(int(side) if side > 0 else None for side in sides)
