"""Converted copies of a Keras model, to compare it with."""

import contextlib
import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import deepxplore as dx


def to_tflite(
    network: Any, path: Path, kind: str, examples: dx.Array, batch: int | None = None
) -> Path:
    """`kind` is float, float16, dynamic, int8 or uint8. `examples` are model inputs."""
    import keras
    import tensorflow as tf

    inputs = keras.Input(network.input_shape[1:], batch)
    converter = tf.lite.TFLiteConverter.from_keras_model(keras.Model(inputs, network(inputs)))
    if kind != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if kind == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if kind in ("int8", "uint8"):
        converter.representative_dataset = lambda: (
            [row[None].astype("float32")] for row in examples
        )
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.as_dtype(kind)
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        path.write_bytes(converter.convert())
    return path


def lenet_to_onnx(network: Any, path: Path, batch: int | str = "batch") -> Path:
    """A LeNet with channels first, as PyTorch would export it."""
    import onnx
    from onnx import helper, numpy_helper

    nodes: list[Any] = []
    tensors: list[Any] = []

    def add(operation: str, *weights: dx.Array, **attributes: Any) -> None:
        names = [f"weight{len(nodes)}.{index}" for index in range(len(weights))]
        tensors.extend(map(numpy_helper.from_array, map(np.ascontiguousarray, weights), names))
        inputs = [f"value{len(nodes)}", *names]
        nodes.append(helper.make_node(operation, inputs, [f"value{len(nodes) + 1}"], **attributes))

    for layer in network.layers[1:]:
        kind, weights = type(layer).__name__, layer.get_weights()
        if kind == "Conv2D":
            add("Conv", weights[0].transpose(3, 2, 0, 1), weights[1], pads=[2] * 4)
        elif kind == "MaxPooling2D":
            add("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
        elif kind == "Flatten":
            add("Transpose", perm=[0, 2, 3, 1])
            add("Flatten")
        elif kind == "Dense":
            add("Gemm", *weights)
        activation = getattr(getattr(layer, "activation", None), "__name__", "")
        if activation in ("relu", "softmax"):
            add(activation.capitalize())
    ends = [
        [helper.make_tensor_value_info(f"value{at}", onnx.TensorProto.FLOAT, [batch, *shape])]
        for at, shape in ((0, (1, 28, 28)), (len(nodes), (10,)))
    ]
    graph = helper.make_graph(nodes, network.name, ends[0], ends[1], tensors)
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    return path


def with_planted_fault(network: Any) -> Any:
    """A copy whose first filter is transposed, as a slip in a layout conversion would leave it."""
    import keras

    copy = keras.models.clone_model(network)
    weights = network.get_weights()
    weights[0][..., 0] = weights[0][..., 0].swapaxes(0, 1).copy()
    copy.set_weights(weights)
    return copy
