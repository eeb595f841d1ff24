"""The adapter for TFLite files. Integer inputs and outputs are scaled as the file says."""

from pathlib import Path
from typing import Any

import numpy as np

from ....core.errors import needs_extra, reading
from ..base import Loading, Pass, has_suffix
from ..converted import Converted, Named, compared
from ..inspection import Inspector
from .quantisation import dequantised, is_quantised, misfit, quantised


class TFLite(Converted):
    def __init__(self, source: Path, loading: Loading) -> None:
        super().__init__(source, loading)
        with needs_extra("tflite"):
            import ai_edge_litert.interpreter  # noqa: F401

            from .session import Session
        with reading(source, "a TFLite model", "Convert it again."):
            self.session = Session(self.source)
        inputs = self.session.inputs
        self.declare(
            {name: _shape(own) for name, own in inputs.items()},
            {n: np.float32 if is_quantised(own) else own["dtype"] for n, own in inputs.items()},
        )
        self._unchecked = [name for name, own in inputs.items() if is_quantised(own)]

    @staticmethod
    def recognises(source: Any) -> bool:
        return has_suffix(source, ".tflite")

    def run(self, batch: Any) -> Pass:
        self._check_ranges(self.named(batch))
        outputs = self.in_own_batches(self.session.invoke, self.feed(batch))
        details = self.session.outputs
        return Pass(compared({n: dequantised(own, details[n]) for n, own in outputs.items()}))

    def inspector(self) -> Inspector:
        from .inspection import TFLiteInspector

        inputs = {name: own["index"] for name, own in self.session.inputs.items()}
        return TFLiteInspector.of(self.source.read_bytes(), inputs)

    def feed(self, batch: Any) -> Named:
        """A preprocessed batch as the session takes it."""
        details = self.session.inputs
        return {name: quantised(own, details[name]) for name, own in self.named(batch).items()}

    def _check_ranges(self, inputs: Named) -> None:
        """On the first batch that is not blank, which is a sample of the seeds."""
        for name in [name for name in self._unchecked if inputs[name].any()]:
            self._unchecked.remove(name)
            if cause := misfit(inputs[name], self.session.inputs[name]):
                self.note(
                    f"Input {name!r} of model {self.name} is quantised {cause}. Check "
                    "--preprocess, and the data on which the file was calibrated."
                )


def _shape(details: Any) -> tuple[int | None, ...]:
    """An open batch axis stays as it was saved, since many files cannot resize it."""
    sides = (*details["shape"][:1], *details["shape_signature"][1:])
    return tuple(int(side) if side > 0 else None for side in sides)
