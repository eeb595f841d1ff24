"""Where an ONNX file rounds: its precision, and a twin that rounds otherwise."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from ....core.arrays import Generator
from ..inspection import coarsest, jitter, jitter_packed
from .graph import attributes

MOVES = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze", "Pad")
# By a part of an operator's name, the inputs that may be integer weights. The others are settings.
_WEIGHTS_AT = {
    **dict.fromkeys(("DequantizeLinear", "GatherBlockQuantized"), (0,)),
    **dict.fromkeys(("NBits", "Integer", "QAttention", "DynamicQuantizeMatMul"), (0, 1)),
    **dict.fromkeys(("QLinear", "QGemm"), (0, 3)),
    "DynamicQuantizeLSTM": (1, 2),
}
_PACKED = ("MatMulNBits", "GatherBlockQuantized")


def graphs_in(graph: Any) -> Iterator[Any]:
    """It, and the bodies of its branches and loops."""
    yield graph
    for node in graph.node:
        yield from bodies_of(node)


def bodies_of(node: Any) -> list[Any]:
    return [graph for part in node.attribute if part.HasField("g") for graph in graphs_in(part.g)]


def nodes_in(graph: Any) -> list[Any]:
    return [node for body in graphs_in(graph) for node in body.node]


def constants_in(graph: Any) -> list[tuple[str, Any]]:
    """Two branches may use one name."""
    stored = [(tensor.name, tensor) for body in graphs_in(graph) for tensor in body.initializer]
    nodes = [node for node in nodes_in(graph) if node.op_type == "Constant"]
    return stored + [(n.output[0], n.attribute[0].t) for n in nodes if n.attribute[0].HasField("t")]


def _type(kind: int) -> str:
    return str(helper.tensor_dtype_to_np_dtype(kind).name)


def _integer_weights(graph: Any) -> dict[str, Any]:
    """The node that reads each tensor as numbers on a grid, and not as indices or zero points."""
    nodes, constants, readers = nodes_in(graph), dict(constants_in(graph)), {}
    moved = {n.output[0]: n.input[0] for n in nodes if n.op_type in (*MOVES, "Gather", "Slice")}
    for node in nodes:
        is_cast = node.op_type == "Cast" and "float" in _type(attributes(node)["to"])
        places = next((at for part, at in _WEIGHTS_AT.items() if part in node.op_type), ())
        for name in [name for at, name in enumerate(node.input) if at in places or is_cast]:
            while name in moved:
                name = moved[name]
            if not is_cast or (name in constants and _is_integer_matrix(constants[name])):
                readers[name] = node
    return readers


def _is_integer_matrix(tensor: Any) -> bool:
    """A vector holds zero points, and two values make a mask."""
    is_matrix = sum(side > 1 for side in tensor.dims) > 1
    if not (is_matrix and _type(tensor.data_type).lstrip("u") in ("int4", "int8", "int16")):
        return False
    return len(np.unique(numpy_helper.to_array(tensor).astype(np.int32))) > 2


def float_types(graph: Any) -> set[str]:
    casts = {attributes(node)["to"] for node in nodes_in(graph) if node.op_type == "Cast"}
    types = map(_type, casts | {tensor.data_type for _, tensor in constants_in(graph)})
    return {name for name in types if "float" in name}


def precision_of(graph: Any) -> str:
    return "int8" if _integer_weights(graph) else coarsest(float_types(graph))


def jittered(model: Any, rng: Generator) -> Any:
    twin = copy.deepcopy(model)
    _round_weights_now(twin.graph)
    readers = _integer_weights(twin.graph)
    for name, tensor in constants_in(twin.graph):
        is_weight = name in readers or "float" in _type(tensor.data_type)
        is_setting = name.endswith(("zero_point", "scale", "scales")) or np.prod(tensor.dims) <= 4
        if is_setting or not is_weight or "int32" in _type(tensor.data_type):
            continue
        values, reader = numpy_helper.to_array(tensor), readers.get(name)
        if reader and values.dtype == np.uint8 and reader.op_type in _PACKED:
            values = jitter_packed(values, attributes(reader).get("bits", 4), rng, signed=False)
        else:
            values = jitter(values, rng)
        tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for graph in [*graphs_in(twin.graph)]:
        for node in [node for node in graph.node if node.op_type.startswith("DynamicQuantize")]:
            graph.node.extend(_dither(node, rng))
    return twin


def _round_weights_now(graph: Any) -> None:
    """Some files keep float weights and round them as they load, as after training with fake
    quantisation.
    """
    constants = dict(constants_in(graph))
    for node in nodes_in(graph):
        to = _type(attributes(node)["to"]) if node.op_type == "Cast" else ""
        rounds = node.op_type == "QuantizeLinear" or to.endswith("float16") or "float8" in to
        if rounds and not node.domain and all(name in constants for name in node.input):
            given = {name: numpy_helper.to_array(constants[name]) for name in node.input}
            (values,) = ReferenceEvaluator(node).run(None, given)
            value = numpy_helper.from_array(np.asarray(values))
            node.CopyFrom(helper.make_node("Constant", [], node.output, value=value))


def _dither(node: Any, rng: Generator) -> list[Any]:
    """Make a dynamic quantiser round at random, by reading from the nodes that are returned.

    Outliers can make its step so coarse that jittered weights change nothing in how it rounds.
    """
    values, make = node.input[0], helper.make_node
    step, noise, moves, moved, *unused = (f"dither {n} of {node.output[0]}" for n in range(6))
    node.input[0], seed = moved, float(rng.integers(2**20))
    return [
        make("DynamicQuantizeLinear", [values], [unused[0], step, unused[1]]),
        make("RandomUniformLike", [values], [noise], low=-0.5, high=0.5, seed=seed),
        make("Mul", [noise, step], [moves]),
        make("Add", [values, moves], [moved]),
    ]
