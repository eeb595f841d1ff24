"""Looks inside an ONNX file, by making its inner tensors outputs of the graph.

The graph runs as it is written, without the runtime's fusions.
"""

import copy
from collections.abc import Callable, Collection, Sequence
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ....core.arrays import Generator
from ..converted import ConvertedInspector, Invoke, Named
from ..inspection import INPUT, Grid, Inspector, jitter
from .graph import attributes

_WEIGHT_TYPES = (
    *(TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.INT16),
    *(TensorProto.UINT16, TensorProto.INT8, TensorProto.UINT8, TensorProto.INT4, TensorProto.UINT4),
)
# Where among its inputs an operator on integers has its result's scale, and then its zero point.
_SCALE_AT = {"QuantizeLinear": 1, "DequantizeLinear": 1, "QLinearConcat": 0, "QGemm": 7}
_MOVES = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze", "Pad")


def _in_order(nodes: Sequence[Any]) -> list[Any]:
    """The file's order where it is valid. Float16 converters put their casts last."""
    makers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    needs = {at: {makers[n] for n in node.input if n in makers} for at, node in enumerate(nodes)}
    sorter, ready, order = TopologicalSorter(needs), list[int](), []
    sorter.prepare()
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], reverse=True)
        order.append(ready.pop())
        sorter.done(order[-1])
    return [nodes[at] for at in order]


class OnnxInspector(ConvertedInspector):
    """`start` makes a session from a serialised model, and `feed` its inputs from a batch."""

    def __init__(
        self, model: Any, start: Callable[[bytes], Any], feed: Callable[[Any], Named], size: int
    ) -> None:
        super().__init__(size)
        self._model, self._start, self._feed, nodes = model, start, feed, model.graph.node
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}
        for node in nodes:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self._constants[node.output[0]] = node.attribute[0].t
        types = {tensor.data_type for tensor in self._constants.values()}
        types |= {attributes(node)["to"] for node in nodes if node.op_type == "Cast"}
        if any("Quant" in node.op_type or "NBits" in node.op_type for node in nodes):
            self.precision = "int8"
        elif TensorProto.FLOAT16 in types:
            self.precision = "float16"
        self.dynamic = any(node.op_type.startswith("DynamicQuantize") for node in nodes)
        self._quantisers: dict[str, list[str]] = {}
        self.layers = self._inner_tensors()
        self.outputs = [value.name for value in model.graph.output]

    def _inner_tensors(self) -> dict[str, str]:
        """The layer of each tensor that depends on an input, and is not rounded at once."""
        graph = self._model.graph
        varying = {value.name: INPUT for value in graph.input if value.name not in self._constants}
        readers: dict[str, set[str]] = {value.name: {"output"} for value in graph.output}
        shown = []
        for node in _in_order(graph.node):
            sources = [name for name in node.input if name in varying]
            for name in sources:
                readers.setdefault(name, set()).add(node.op_type)
            if sources and node.op_type != "Shape":
                moves = node.op_type in _MOVES or "uantizeLinear" in node.op_type
                layer = varying[sources[0]] if moves else node.name or node.output[0]
                varying.update(dict.fromkeys(filter(None, node.output), layer))
                is_end = "output" in readers.get(node.output[0], ()) or node.op_type == "Cast"
                if node.op_type not in _MOVES or is_end:
                    shown.append(node.output[0])
                self._note_grid(node)
        if len(graph.input) == 1:
            shown = [*(value.name for value in graph.input if value.name in varying), *shown]
        return {name: varying[name] for name in shown if readers.get(name) != {"QuantizeLinear"}}

    def _note_grid(self, node: Any) -> None:
        at = _SCALE_AT.get(node.op_type)
        if at is None and node.op_type.startswith("QLinear"):
            at = 6 if len(node.input) >= 8 else 3
        names = [] if at is None else node.input[at : at + 2]
        if not names or names[0] not in self._constants:
            return
        scale, *zero = (numpy_helper.to_array(self._constants[name]) for name in names if name)
        point = zero[0] if zero else np.zeros((), np.uint8)
        if point.dtype.itemsize <= 2 and "int" in point.dtype.name:
            self.grids[node.output[0]] = Grid.of(scale, point, point.dtype)
            if node.op_type != "DequantizeLinear" and scale.size == 1:
                self.scales[node.output[0]] = (scale.item(), point.item())
                self._quantisers[node.output[0]] = [name for name in names if name]

    def open(self, forced: Collection[str]) -> Invoke:
        model = copy.deepcopy(self._model)
        graph, make = model.graph, helper.make_node
        for node in graph.node:
            if (
                node.op_type == "DequantizeLinear" and node.input[0] in forced
            ):  # It stays unrounded.
                node.CopyFrom(make("Identity", [f"real {node.input[0]}"], node.output, node.name))
            node.input[:] = [f"new {name}" if name in forced else name for name in node.input]
        for name in forced:  # The runtime sorts the nodes, so these can come last.
            given, shape, real = f"forced {name}", f"shape of {name}", f"real {name}"
            graph.input.append(helper.make_tensor_value_info(given, TensorProto.FLOAT, None))
            graph.node.append(make("Shape", [name], [shape]))
            graph.node.append(make("Reshape", [given, shape], [real]))
            if name in self._quantisers:
                graph.node.append(
                    make("QuantizeLinear", [real, *self._quantisers[name]], [f"new {name}"])
                )
            elif self.precision == "float16":
                graph.node.append(make("CastLike", [real, name], [f"new {name}"]))
            else:
                graph.node.append(make("Identity", [real], [f"new {name}"]))
        inner = [name for name in self.layers if name not in self.outputs]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        session, floats = self._start(model.SerializeToString()), ("tensor(float", "tensor(double")
        real = {*self.scales, *(x.name for x in session.get_outputs() if x.type.startswith(floats))}

        def invoke(batch: Any, values: Named, names: list[str]) -> Named:
            names = [name for name in names if name in real]
            given = {f"forced {name}": values[name].astype(np.float32) for name in values}
            return dict(zip(names, session.run(names, self._feed(batch) | given), strict=True))

        return invoke

    def jittered(self, rng: Generator) -> Inspector:
        twin = OnnxInspector(copy.deepcopy(self._model), self._start, self._feed, self._size)
        graph = twin._model.graph
        # Scales and zero points say what the precision is, and are not subject to it.
        quantisers = [node for node in graph.node if "uantizeLinear" in node.op_type]
        fixed = {name for node in quantisers for name in node.input[1:]}
        for name, tensor in twin._constants.items():
            is_setting = name in fixed or name.endswith(("zero_point", "scale", "scales"))
            if tensor.data_type in _WEIGHT_TYPES and not is_setting and np.prod(tensor.dims) > 4:
                moved = jitter(numpy_helper.to_array(tensor), rng)
                tensor.CopyFrom(numpy_helper.from_array(moved, tensor.name))
        for node in [node for node in quantisers if node.op_type == "DynamicQuantizeLinear"]:
            graph.node.extend(_dither(node, rng))
        return twin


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
