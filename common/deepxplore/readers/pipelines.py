"""Seeds from a `tf.data.Dataset`, spooled to disk so that they can be read by position."""

import tempfile
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.shapes import Shape, layout
from . import limits
from .ranges import Values

_SOURCE = "a tf.data.Dataset"
_INFINITE_CARDINALITY = -1


def read_pipeline(dataset: Any, expected: Shape | None) -> Values:
    """Elements are inputs or (inputs, labels), batched or not."""
    if dataset.cardinality() == _INFINITE_CARDINALITY:
        raise InputError("The tf.data.Dataset never ends. Give dataset.take(n).")
    spec = dataset.element_spec
    labelled = isinstance(spec, tuple)
    spec = spec[0] if labelled else spec
    if type(spec).__name__ != "TensorSpec":
        raise InputError(
            "The tf.data.Dataset must yield one tensor, or (inputs, labels). Map it so."
        )
    first, count = None, 0
    with tempfile.TemporaryFile() as file:
        for element in dataset.as_numpy_iterator():
            rows = np.asarray(element[0] if labelled else element)
            if first is None:
                batched = _is_batch(rows.shape, spec, expected)
                first = rows[0] if batched else rows
            rows = rows if batched else rows[None]
            if rows.shape[1:] != first.shape or rows.dtype.kind not in "biuf":
                raise InputError(
                    f"The tf.data.Dataset must yield numbers of one shape, but gave {first.shape} "
                    f"and {rows.dtype} {rows.shape[1:]}. Resize or decode its elements."
                )
            count += len(rows)
            file.write(rows.tobytes())
            if file.tell() > limits.MAX_EXPANDED_BYTES:
                raise InputError(
                    "The tf.data.Dataset is beyond the size limit. Give dataset.take(n)."
                )
        if first is None:
            raise InputError("The tf.data.Dataset is empty. Give at least one input.")
        file.flush()
        mapped = np.memmap(file, first.dtype, "r", shape=(count, *first.shape))
    return Values(np.asarray(mapped), _SOURCE)


def _is_batch(shape: tuple[int, ...], spec: Any, expected: Shape | None) -> bool:
    if expected is not None and shape:
        as_one, as_batch = (layout(sides, expected) is not None for sides in (shape, shape[1:]))
        if as_one != as_batch:
            return as_batch
    return bool(spec.shape.rank) and spec.shape[0] is None
