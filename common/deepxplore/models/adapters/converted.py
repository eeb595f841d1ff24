"""What ONNX and TFLite files share: named NumPy arrays, often at a fixed batch size."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...core.arrays import Array, pad_rows
from ...core.errors import InputError
from ...core.shapes import Shape
from .base import FileAdapter, Input

Named = dict[str, Array]


class Converted(FileAdapter):
    """Attributes:
    rows: The only batch size that the file takes, if there is one.
    """

    rows: int | None = None

    def declare(self, shapes: Mapping[str, Shape | None], types: Mapping[str, Any]) -> None:
        """Set the inputs from the file's own shapes, which include the batch axis."""
        for name, dtype in types.items():
            if np.dtype(dtype).kind not in "fiub":
                raise InputError(
                    f"Input {name!r} of {self.source} takes text or another type that is not a "
                    "plain number. Export the part of the model that takes numbers."
                )
        sizes = {(shape or (1,))[0] for shape in shapes.values() if shape is not None} - {None}
        if len(sizes) > 1:
            listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
            raise InputError(
                f"The inputs of {self.source} differ in their first axis: {listed}. Export it "
                "with the batch as the first axis of every input."
            )
        self.rows = next(iter(sizes), None)
        self.batch_independent = self.rows == 1
        self._scalars = [name for name, shape in shapes.items() if shape == ()]
        self.inputs = {
            name: Input(shape and shape[1:], types[name]) for name, shape in shapes.items()
        }
        largest = max(self.inputs.values(), key=lambda own: len(own.shape or ()), default=None)
        self.rescales = largest is not None and largest.dtype == np.uint8

    def named(self, batch: Array | Named) -> Named:
        return batch if isinstance(batch, dict) else dict.fromkeys(self.inputs, batch)

    def in_own_batches(self, invoke: Callable[[Named], Named], inputs: Named) -> Named:
        """Run batches of the file's size, filling the last with copies of its last input."""
        if (size := self.rows) is None:
            return invoke(inputs)
        count, results = len(next(iter(inputs.values()))), []
        for at in range(0, count, size):
            batch = {name: pad_rows(own[at : at + size], size) for name, own in inputs.items()}
            results.append(invoke(batch | {name: batch[name][0, ...] for name in self._scalars}))
        outputs = {}
        for name, first in results[0].items():
            if first.shape[:1] == (size,):
                outputs[name] = np.concatenate([own[name] for own in results])[:count]
            elif size == 1:  # A file for one input may have dropped the batch axis.
                outputs[name] = np.stack([own[name] for own in results])
        return outputs

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes = [*self.notes, text]


def compared(outputs: Named) -> Named:
    """The real-valued outputs. Whole numbers beside them are indices, which follow from those."""
    real = {name: own for name, own in outputs.items() if own.dtype.kind == "f"}
    return real or {name: own for name, own in outputs.items() if own.dtype.kind in "iub"}
