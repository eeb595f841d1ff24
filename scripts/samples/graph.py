"""A convolutional network as plain data, which is easy to edit and to write in another format."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

import deepxplore as dx

INPUT = "input"


@dataclass
class Step:
    """One operation, on channels last. `layers` are the source's layers that it stands for."""

    kind: str
    inputs: list[str]
    layers: list[str]
    weights: list[dx.Array] = field(default_factory=list)
    size: int = 1
    stride: int = 1
    pads: tuple[int, int] = (0, 0)  # Before and after, on both axes.
    edge: bool = False
    epsilon: float = 0.0
    cap: float | None = None
    slope: float = 0.0


Graph = dict[str, Step]  # In running order; the last step gives the output.


def readers(graph: Graph, name: str) -> list[str]:
    return [other for other, step in graph.items() if name in step.inputs]


def from_keras(network: Any) -> Graph:
    graph: Graph = {}
    names = {id(network.inputs[0]): INPUT}
    for layer in network.layers[1:]:
        kind, name = type(layer).__name__, layer.name
        tensors = layer.input if isinstance(layer.input, list) else [layer.input]
        step = Step(kind.lower(), [names[id(each)] for each in tensors], [name])
        step.weights = layer.get_weights()
        if kind == "Conv2D":
            step.kind, step.stride = "conv", layer.strides[0]
            reach = (layer.output.shape[1] - 1) * step.stride + layer.kernel_size[0]
            total = max(0, reach - layer.input.shape[1])
            step.pads = (total // 2, total - total // 2)
        elif kind == "BatchNormalization":
            step.kind, step.epsilon = "norm", layer.epsilon
        elif kind in ("MaxPooling2D", "AveragePooling2D"):
            step.kind = kind.removesuffix("Pooling2D").lower()
            step.size, step.stride = layer.pool_size[0], layer.strides[0]
        elif kind == "Activation":
            step.kind = layer.activation.__name__
        graph[name] = step
        if kind in ("Conv2D", "Dense") and (activation := layer.activation.__name__) != "linear":
            graph[name := f"{name}_{activation}"] = Step(activation, [layer.name], [layer.name])
        names[id(layer.output)] = name
    return graph


def from_timm_resnet(network: Any, side: int) -> Graph:
    """A ResNet of basic blocks, for square images of this side."""
    graph: Graph = {}

    def add(name: str, kind: str, *inputs: str, **fields: Any) -> str:
        graph[name] = Step(kind, list(inputs), [name], **fields)
        return name

    def conv_and_norm(first: str, second: str, source: str) -> str:
        conv, norm = network.get_submodule(first), network.get_submodule(second)
        kernel = conv.weight.detach().numpy().transpose(2, 3, 1, 0)
        weights = [kernel, np.zeros(kernel.shape[-1], np.float32)]
        add(first, "conv", source, weights=weights, stride=conv.stride[0], pads=conv.padding)
        moments = (norm.weight, norm.bias, norm.running_mean, norm.running_var)
        weights = [each.detach().numpy() for each in moments]
        return add(second, "norm", first, weights=weights, epsilon=norm.eps)

    last = add("act1", "relu", conv_and_norm("conv1", "bn1", INPUT))
    last = add("maxpool", "max", last, size=3, stride=2, pads=(1, 1))
    for stage in ("layer1", "layer2", "layer3", "layer4"):
        for number, block in enumerate(network.get_submodule(stage)):
            at = f"{stage}.{number}"
            inner = add(f"{at}.act1", "relu", conv_and_norm(f"{at}.conv1", f"{at}.bn1", last))
            graph[f"{at}.bn1"].layers.append(f"{at}.drop_block")
            graph[inner].layers.append(f"{at}.aa")
            inner = conv_and_norm(f"{at}.conv2", f"{at}.bn2", inner)
            if block.downsample is not None:
                last = conv_and_norm(f"{at}.downsample.0", f"{at}.downsample.1", last)
                graph[last].layers.append(f"{at}.downsample")
            last = add(f"{at}.act2", "relu", add(at, "add", last, inner))
        graph[last].layers.append(stage)
    last = add("global_pool.pool", "average", last, size=side // 32, stride=side // 32)
    graph[last].layers.append("global_pool")
    weights = [network.fc.weight.detach().numpy().T, network.fc.bias.detach().numpy()]
    add("fc", "dense", add("global_pool.flatten", "flatten", last), weights=weights)
    return graph


def norm_as_affine(step: Step) -> tuple[dx.Array, dx.Array]:
    gain, shift, mean, variance = step.weights
    scale = gain / np.sqrt(variance + np.float32(step.epsilon))
    return scale, shift - mean * scale


def evaluate(graph: Graph, batch: Any) -> dict[str, Any]:
    """The value of every step, in TensorFlow."""
    import tensorflow as tf

    values = {INPUT: tf.convert_to_tensor(batch)}
    for name, step in graph.items():
        value = values[step.inputs[0]]
        if step.edge:
            places = np.pad(np.arange(value.shape[1]), step.pads, "edge")
            value = tf.gather(tf.gather(value, places, axis=1), places, axis=2)
        pads = "VALID" if step.edge or not any(step.pads) else [(0, 0), *[step.pads] * 2, (0, 0)]
        match step.kind:
            case "conv":
                value = tf.nn.conv2d(value, step.weights[0], step.stride, pads)
                value = tf.nn.bias_add(value, step.weights[1])
            case "dense":
                value = tf.nn.bias_add(tf.matmul(value, step.weights[0]), step.weights[1])
            case "norm":
                scale, shift = norm_as_affine(step)
                value = value * scale + shift
            case "scale":
                value = value * step.weights[0]
            case "relu":
                value = tf.nn.leaky_relu(value, step.slope) if step.slope else tf.nn.relu(value)
                value = value if step.cap is None else tf.minimum(value, step.cap)
            case "max" | "average":
                # Pools follow a ReLU here, so zeros are neutral for the maximum.
                value = value if pads == "VALID" else tf.pad(value, pads)
                pool = tf.nn.max_pool2d if step.kind == "max" else tf.nn.avg_pool2d
                value = pool(value, step.size, step.stride, "VALID")
            case "add":
                value = value + values[step.inputs[1]]
            case "flatten":
                value = tf.reshape(value, (-1, int(np.prod(value.shape[1:]))))
            case "softmax":
                value = tf.nn.softmax(value)
            case other:
                raise ValueError(f"{name} is a {other}, which cannot be converted")
        values[name] = value
    return values
