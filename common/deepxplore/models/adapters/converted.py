"""What ONNX and TFLite files share: named NumPy arrays, often at a fixed batch size."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ...core.arrays import Array, pad_rows
from ...core.errors import InputError
from ...core.shapes import Shape
from .base import FileAdapter, Input
from .inspection import Inspector, row_by_row
from .nested import row_count

Named = dict[str, Array]
Invoke = Callable[[Any, Named, list[str]], Named]
"""From a batch, forced values and the names of tensors to those tensors, as they are stored."""


class Converted(FileAdapter):
    """Attributes:
    rows: The only batch size that the file takes, if there is one.
    """

    rows: int | None = None
    output_names: Sequence[str] = ()

    @abstractmethod
    def invoke(self, inputs: Named) -> Named:
        """One call, from real numbers to real numbers, whatever axes they have."""

    def declare(self, shapes: Mapping[str, Shape | None], types: Mapping[str, Any]) -> None:
        """Set the inputs from the file's shapes, which include the batch axis."""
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
        largest = max(self.inputs.values(), key=lambda x: len(x.shape or ()), default=None)
        self.rescales = largest is not None and largest.dtype == np.uint8

    def named(self, batch: Array | Named) -> Named:
        return batch if isinstance(batch, dict) else dict.fromkeys(self.inputs, batch)

    def in_fixed_batches(self, invoke: Callable[[Named], Named], inputs: Named) -> Named:
        """Run batches of the file's size, filling the last with copies of its last input."""
        if (size := self.rows) is None:
            return invoke(inputs)
        count, results = row_count(inputs), []
        for at in range(0, count, size):
            batch = {name: pad_rows(inputs[name][at : at + size], size) for name in inputs}
            results.append(invoke(batch | {name: batch[name][0, ...] for name in self._scalars}))
        outputs = {}
        for name, first in results[0].items():
            if first.shape[:1] == (size,):
                outputs[name] = np.concatenate([result[name] for result in results])[:count]
            elif size == 1:  # A file for one input may have dropped the batch axis.
                outputs[name] = np.stack([result[name] for result in results])
        return outputs

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes = [*self.notes, text]


class ConvertedInspector(Inspector):
    """Runs edited copies of a file's graph, each input by itself in a batch of `size`.

    Attributes:
        layers: The layer of each tensor that is shown.
        scales: The scale and zero point of those that hold integers.
    """

    can_jitter = True

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size
        self.layers: dict[str, str] = {}
        self.scales: dict[str, tuple[float, int]] = {}
        self._opened: dict[tuple[str, ...], Invoke] = {}

    @abstractmethod
    def open(self, forced: Collection[str]) -> Invoke:
        """A copy of the graph that takes the `forced` tensors as further inputs."""

    def layer_of(self, tensor: str) -> str:
        return self.layers.get(tensor, tensor)

    def run(
        self, batch: Any, wanted: Collection[str] | None = None, forced: Mapping[str, Array] = {}
    ) -> Named:
        if (key := tuple(forced)) not in self._opened:
            # Each copy holds the weights, so only the plain one and the latest are kept.
            self._opened = {(): self._opened[()]} if () in self._opened else {}
            self._opened[key] = self.open(key)
        names = [name for name in self.layers if wanted is None or name in wanted]

        def run(inputs: Any, values: Named) -> Named:
            stored = self._opened[key](inputs, values, names)
            real = {name: stored[name].astype(np.float32, copy=False) for name in stored}
            for name in real.keys() & self.scales.keys():
                scale, zero = self.scales[name]
                real[name] = (real[name] - zero) * scale
            return real

        return row_by_row(run, batch, forced, self._size)


def numeric(outputs: Named) -> Named:
    return {name: values for name, values in outputs.items() if values.dtype.kind in "fiub"}
