"""TensorFlow: each program is traced once, for all batch sizes. Importing this takes seconds."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from ....core.arrays import Array, power_of_two
from ....core.devices import Device, bfloat16_is_fast
from ....core.environment import native_logs_muted
from ....core.errors import brief, log
from .base import Body, Framework, Program

with native_logs_muted():
    import tensorflow as tf

    tf.config.list_physical_devices()

if os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3":
    tf.get_logger().setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)

_SHAPE_OPS = ("Identity", "Reshape", "Squeeze", "ExpandDims", "EnsureShape", "Cast")
_OPAQUE_OPS = ("StopGradient", "Round", "Rint", "Floor", "Ceil", "PyFunc", "PyFuncStateless")
_NO_ACTIVATION = ("BiasAdd", "AddV2", "MatMul", "Tanh", "Relu")


class Trace:
    """The graph itself shows where each tensor comes from."""

    is_tensor = staticmethod(tf.is_symbolic_tensor)

    def call(self, function: Callable[[Any], Any], batch: Any) -> Any:
        self._graph = tf.nest.flatten(batch)[0].graph
        return function(batch)

    def is_nested(self, tensor: Any) -> bool:
        return tensor.graph is not self._graph

    def source(self, tensor: Any) -> Any:
        while tensor.op.type in _SHAPE_OPS:
            tensor = tensor.op.inputs[0]
        return tensor

    def last_activation(self, output: Any) -> tuple[str | None, Any]:
        last = self.source(output).op
        if last.type in ("Softmax", "Sigmoid"):
            return last.type.lower(), last.inputs[0]
        return "none" if last.type in _NO_ACTIVATION else None, None


@cache
def accelerator(name: str) -> Device:
    with native_logs_muted(), tf.compat.v1.Session() as session:
        [found] = [device for device in session.list_devices() if device.name.endswith(f":{name}")]
    return Device.accelerator(f"/{name}", found.memory_limit_bytes)


@contextmanager
def _full_float32(device: Device) -> Iterator[None]:
    """TF32's error would be as large as the gate's margin."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        with tf.device(device.name):
            yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


class Graph(Program):
    """If `compiled`, it uses XLA, as long as that can run the graph."""

    def __init__(
        self, body: Body, examples: Sequence[Array], device: Device, *, compiled: bool
    ) -> None:
        signature = [tf.TensorSpec((None, *array.shape[1:]), array.dtype) for array in examples]
        self._device = device
        self._graph = tf.function(body, autograph=False).get_concrete_function(*signature)
        self.compiled = None
        if compiled:
            self.compiled = tf.function(
                lambda *tensors: self._graph(*tensors), signature, autograph=False, jit_compile=True
            )

    def __call__(self, *arrays: Array) -> list[Array]:
        with _full_float32(self._device):
            return [np.asarray(result) for result in self._run([*map(tf.constant, arrays)])]

    def _run(self, tensors: Sequence[Any]) -> Sequence[Any]:
        if self.compiled is None:
            return self._graph(*tensors)
        try:
            return self.compiled(*tensors)
        except tf.errors.ResourceExhaustedError:
            raise
        except tf.errors.OpError as error:
            results = self._graph(*tensors)  # If this fails too, XLA was not the cause.
            log.info("XLA cannot compile a model (%s), so it runs uncompiled.", brief(error))
            self.compiled = None
            return results

    def has_gradient(self, *arrays: Array) -> bool:
        """Whether a path of real-valued, differentiable operations leads to the first result."""
        waiting, seen = [self._graph.outputs[0]], set()
        while waiting:
            tensor = waiting.pop()
            if any(tensor is argument for argument in self._graph.inputs[: len(arrays)]):
                return True
            # Recurrent layers carry their values in lists, whose type is "variant".
            real = tensor.dtype.is_floating or tensor.dtype == tf.variant
            if real and tensor.op.type not in _OPAQUE_OPS and tensor.op not in seen:
                seen.add(tensor.op)
                waiting += tensor.op.inputs
        return False


class TensorFlow(Framework):
    name = "TensorFlow"
    gpu_build = "the 'gpu' extra (pip install '.[gpu]' in the project's folder)"
    ops = SimpleNamespace(
        **{name: getattr(tf.math, name) for name in ("log", "maximum", "sigmoid", "softmax")},
        **{name: getattr(tf, name) for name in ("reshape", "transpose", "where", "zeros_like")},
        **{name: getattr(tf, f"reduce_{name}") for name in ("max", "min", "sum")},
        concatenate=tf.concat,
        flip=lambda tensor, axis: tf.reverse(tensor, [axis]),
        gather=partial(tf.gather, batch_dims=1),
    )
    memory_errors = (MemoryError, tf.errors.ResourceExhaustedError)

    def find_gpu(self) -> Device | None:
        return accelerator("GPU:0") if tf.config.get_visible_devices("GPU") else None

    @property
    def has_bfloat16(self) -> bool:
        """TensorFlow can rewrite a graph to bfloat16 only for oneDNN."""
        return self.device.kind == "cpu" and bfloat16_is_fast()

    @contextmanager
    def in_bfloat16(self) -> Iterator[None]:
        option, optimizer = "auto_mixed_precision_onednn_bfloat16", tf.config.optimizer
        before = optimizer.get_experimental_options().get(option, False)
        optimizer.set_experimental_options({option: True})
        try:
            yield
        finally:
            optimizer.set_experimental_options({option: before})

    def tensor(self, values: Array) -> Any:
        return tf.constant(values)

    def cast(self, tensor: Any, dtype: Any) -> Any:
        return tf.cast(tensor, dtype)

    def channel_means(self, values: Any, channels: int) -> Any:
        # The CPU's reduction is slow over a middle axis when few channels follow it, so first
        # add up wide rows that each hold several positions.
        positions = values.shape[1] // channels
        fold = max(
            n for n in range(1, 65) if n == 1 or (positions % n == 0 and n * channels <= 256)
        )
        wide = tf.reduce_sum(tf.reshape(values, (-1, positions // fold, fold * channels)), axis=1)
        return tf.reduce_sum(tf.reshape(wide, (-1, fold, channels)), axis=1) / positions

    def program(self, body: Body, examples: Sequence[Array], *, gradient: bool = False) -> Program:
        return Graph(body, examples, self.device, compiled=gradient and self.device.compiles)

    def gradient(self, function: Body, inputs: Sequence[Any]) -> Sequence[Any]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(inputs)
            total, *others = function(*inputs)
        gradients = tape.gradient(total, inputs, unconnected_gradients="zero")
        return [*map(tf.convert_to_tensor, gradients), *others]

    def padded_rows(self, count: int, values_per_input: int) -> int:
        """oneDNN is up to a hundred times slower on a batch of one, so that is doubled. It also
        plans each new size afresh, so cheap models get 2, 4, 8, 16, 24, 32, 48, 64 and so on.
        A GPU compiles and tunes for each size, so there all models get powers of two.
        """
        power = max(2, power_of_two(count))
        if self.device.compiles:
            return power
        if values_per_input >= 400_000:
            return max(count, 2)
        return power * 3 // 4 if power >= 32 and count <= power * 3 // 4 else power
