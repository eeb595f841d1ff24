"""A function on batches, traced once and run on a device."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ....core.arrays import Array, pad_rows
from ....core.devices import Device
from ....core.errors import brief, log
from .backend import tf


class GraphFunction:
    """`body` maps tensors to tensors, all with a row per input.

    Args:
        examples: Arrays with the arguments' types, and their shapes after the first axis.
        rows: The one batch size to trace for. By default the graph takes any.
        compiled: Whether to use XLA, as long as it can run the graph.
    """

    def __init__(
        self,
        body: Callable[..., Sequence[Any]],
        examples: Sequence[Array],
        device: Device,
        *,
        rows: int | None = None,
        compiled: bool = False,
    ) -> None:
        signature = [tf.TensorSpec((rows, *array.shape[1:]), array.dtype) for array in examples]
        self._device = device
        self.graph = tf.function(body, autograph=False).get_concrete_function(*signature)
        self.compiled = None
        if compiled:
            self.compiled = tf.function(
                lambda *tensors: self.graph(*tensors), signature, autograph=False, jit_compile=True
            )

    def __call__(self, arrays: Sequence[Array], rows: int) -> list[Array]:
        """The results for these arrays, which are padded to `rows` on the way."""
        with self._device.scope():
            results = self._run([tf.constant(pad_rows(array, rows)) for array in arrays])
            return [np.asarray(result)[: len(arrays[0])] for result in results]

    def _run(self, tensors: Sequence[Any]) -> Sequence[Any]:
        if self.compiled is None:
            return self.graph(*tensors)
        try:
            return self.compiled(*tensors)
        except tf.errors.ResourceExhaustedError:
            raise
        except tf.errors.OpError as error:
            results = self.graph(*tensors)  # If this fails too, XLA was not the cause.
            log.info("XLA cannot compile a model (%s), so it runs uncompiled.", brief(error))
            self.compiled = None
            return results
