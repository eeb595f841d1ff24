"""Converted copies of a Keras model, to compare it with."""

import contextlib
import io
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import deepxplore as dx

from .graph import INPUT, Graph, evaluate, from_keras, norm_as_affine, readers


def to_tflite(
    network: Any, path: Path, kind: str, examples: dx.Array, batch: int | None = None
) -> Path:
    """`kind` is float, float16, dynamic, int8, uint8 or 16x8. `examples` are model inputs."""
    import keras
    import tensorflow as tf

    inputs = keras.Input(network.input_shape[1:], batch)
    converter = tf.lite.TFLiteConverter.from_keras_model(keras.Model(inputs, network(inputs)))
    return _write_tflite(converter, path, kind, examples)


def graph_to_tflite(
    graph: Graph, path: Path, kind: str, examples: dx.Array, per_channel: bool = True
) -> Path:
    import tensorflow as tf

    function = tf.function(lambda batch: evaluate(graph, batch)[list(graph)[-1]], autograph=False)
    traced = function.get_concrete_function(tf.TensorSpec((None, *examples.shape[1:])))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
    # TensorFlow has no public switch for this.
    converter._experimental_disable_per_channel = not per_channel
    return _write_tflite(converter, path, kind, examples)


def _write_tflite(converter: Any, path: Path, kind: str, examples: dx.Array) -> Path:
    import tensorflow as tf

    if kind != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if kind == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if kind in ("int8", "uint8", "16x8"):
        converter.representative_dataset = lambda: (
            [row[None].astype("float32")] for row in examples
        )
    if kind == "16x8":
        wide = tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [wide]
    if kind in ("int8", "uint8"):
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.as_dtype(kind)
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        path.write_bytes(converter.convert())
    return path


def lenet_to_onnx(network: Any, path: Path, batch: int | str = "batch") -> Path:
    return graph_to_onnx(from_keras(network), path, network.input_shape[1:], batch)


def graph_to_onnx(
    graph: Graph, path: Path, shape: tuple[int, ...], batch: int | str = "batch"
) -> Path:
    """As PyTorch would export it: channels first, and batch norms folded into convolutions."""
    import onnx
    from onnx import helper, numpy_helper

    nodes: list[Any] = []
    tensors: list[Any] = []

    def add(operation: str, inputs: list[str], *weights: Any, **attributes: Any) -> list[str]:
        names = [f"weight{len(nodes)}.{index}" for index in range(len(weights))]
        tensors.extend(map(numpy_helper.from_array, map(np.asarray, weights), names))
        outputs = [f"value{len(nodes) + 1}"]
        name = f"node{len(nodes)}"
        nodes.append(helper.make_node(operation, inputs + names, outputs, name, **attributes))
        return outputs

    values = {INPUT: "value0"}
    for name, step in graph.items():
        value = [values[each] for each in step.inputs]
        before, after = step.pads
        if step.edge:
            value = add("Pad", value, [0, 0, before, before, 0, 0, after, after], mode="edge")
            before = after = 0
        window = {"strides": [step.stride] * 2, "pads": [before, before, after, after]}
        match step.kind:
            case "conv":
                kernel, bias = step.weights
                if (reader := graph[readers(graph, name)[0]]).kind == "norm":
                    scale, shift = norm_as_affine(reader)
                    kernel, bias = kernel * scale, bias * scale + shift
                value = add("Conv", value, kernel.transpose(3, 2, 0, 1), bias, **window)
            case "norm":
                pass
            case "relu" if step.cap is not None:
                value = add("Clip", value, np.float32(0), np.float32(step.cap))
            case "relu" if step.slope:
                value = add("LeakyRelu", value, alpha=step.slope)
            case "max" | "average":
                operation = f"{step.kind.capitalize()}Pool"
                value = add(operation, value, kernel_shape=[step.size] * 2, **window)
            case "flatten":
                value = add("Flatten", add("Transpose", value, perm=[0, 2, 3, 1]))
            case "dense" | "scale":
                value = add("Gemm" if step.kind == "dense" else "Mul", value, *step.weights)
            case _:
                value = add(step.kind.capitalize(), value)
        values[name] = value[0]
    classes = [len(step.weights[1]) for step in graph.values() if step.kind == "dense"][-1]
    ends = [
        [helper.make_tensor_value_info(f"value{at}", onnx.TensorProto.FLOAT, [batch, *sides])]
        for at, sides in ((0, (shape[2], *shape[:2])), (len(nodes), (classes,)))
    ]
    body = helper.make_graph(nodes, "network", ends[0], ends[1], tensors)
    onnx.save(
        helper.make_model(body, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    return path


def reduce_onnx(path: Path, kind: str, examples: dx.Array, **options: Any) -> Path:
    """Lowers a file's precision in place. `kind` is as for `to_tflite`, or casts."""
    import onnx
    from onnxruntime import quantization
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model = onnx.load(path)
    name = model.graph.input[0].name
    feeds = ({name: row.transpose(2, 0, 1)[None]} for row in examples)
    if kind == "float16":
        onnx.save(convert_float_to_float16(model, keep_io_types=True, **options), path)
    elif kind == "casts":
        onnx.save(_stored_as_float16(model), path)
    elif kind == "dynamic":
        quantization.quantize_dynamic(model, path, **options)
    elif kind == "int8":
        reader = SimpleNamespace(get_next=lambda: next(feeds, None))
        quantization.quantize_static(model, path, reader, **options)
    return path


def _stored_as_float16(model: Any) -> Any:
    """Weights and activations pass through float16, as they do on an accelerator.

    On a CPU, ONNX Runtime runs a plain float16 file in float32, where nothing overflows.
    """
    from onnx import TensorProto, helper, numpy_helper

    def widen(name: str) -> Any:
        return helper.make_node("Cast", [f"{name}.half"], [name], to=TensorProto.FLOAT)

    nodes = [widen(tensor.name) for tensor in model.graph.initializer]
    for tensor in model.graph.initializer:
        half = numpy_helper.to_array(tensor).astype(np.float16)
        tensor.CopyFrom(numpy_helper.from_array(half, f"{tensor.name}.half"))
    for node in model.graph.node:
        nodes.append(node)
        if node.op_type == "Relu":
            name, node.output[0] = node.output[0], f"{node.output[0]}.full"
            narrow = helper.make_node("Cast", node.output, [f"{name}.half"], to=TensorProto.FLOAT16)
            nodes += [narrow, widen(name)]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model


def with_planted_fault(network: Any) -> Any:
    """A copy whose first filter is transposed, as a slip in a layout conversion would leave it."""
    import keras

    copy = keras.models.clone_model(network)
    weights = network.get_weights()
    weights[0][..., 0] = weights[0][..., 0].swapaxes(0, 1).copy()
    copy.set_weights(weights)
    return copy
