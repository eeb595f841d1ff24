"""Looks inside an ONNX file, by making its inner tensors outputs of the graph.

The graph runs as it is written, without the runtime's fusions.
"""

import copy
from collections.abc import Callable, Collection, Sequence
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, inliner, numpy_helper

from ....core.arrays import Generator
from ..converted import ConvertedInspector, Invoke, Named
from ..inspection import INPUT, Grid, Inspector
from . import rounding
from .rounding import MOVES

# Where among its inputs an operator on integers has its result's scale, and then its zero point.
_SCALE_AT = {"QuantizeLinear": 1, "DequantizeLinear": 1, "QLinearConcat": 0, "QGemm": 7}
_FLOATS = ("tensor(float)", "tensor(float16)", "tensor(double)")


def _reads(node: Any) -> list[str]:
    """A branch or loop also reads tensors from around it."""
    inner = (step for body in rounding.bodies_of(node) for step in body.node)
    return [name for step in (node, *inner) for name in step.input]


def _in_order(nodes: Sequence[Any]) -> list[Any]:
    """The file's order where it is valid. Float16 converters put their casts last."""
    makers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    needs = {at: {makers[n] for n in _reads(node) if n in makers} for at, node in enumerate(nodes)}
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
        model = inliner.inline_local_functions(model) if model.functions else model
        self._model, self._start, self._feed = model, start, feed
        self._constants = dict(rounding.constants_in(model.graph))
        self.precision = rounding.precision_of(model.graph)
        nodes = rounding.nodes_in(model.graph)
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
            sources = [name for name in _reads(node) if name in varying]
            for name in sources:
                readers.setdefault(name, set()).add(node.op_type)
            if sources and node.op_type != "Shape":
                moves = node.op_type in MOVES or "uantizeLinear" in node.op_type
                layer = varying[sources[0]] if moves else node.name or node.output[0]
                varying.update(dict.fromkeys(filter(None, node.output), layer))
                is_end = "output" in readers.get(node.output[0], ()) or node.op_type == "Cast"
                if node.op_type not in MOVES or is_end:
                    shown.append(node.output[0])
                self._note_grid(node)
                self.dynamic |= node.op_type == "QuantizeLinear" and node.input[1] in varying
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
        is_mixed = bool(rounding.float_types(graph) & {"float16", "bfloat16"})
        for node in rounding.nodes_in(graph):
            if node.op_type == "DequantizeLinear" and node.input[0] in forced:
                # It stays unrounded.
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
            elif is_mixed:
                graph.node.append(make("CastLike", [real, name], [f"new {name}"]))
            else:
                graph.node.append(make("Identity", [real], [f"new {name}"]))
        inner = [name for name in self.layers if name not in self.outputs]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        session = self._start(model.SerializeToString())
        readable = {*self.scales, *(x.name for x in session.get_outputs() if x.type in _FLOATS)}

        def invoke(batch: Any, values: Named, names: list[str]) -> Named:
            names = [name for name in names if name in readable]
            given = {f"forced {name}": values[name].astype(np.float32) for name in values}
            return dict(zip(names, session.run(names, self._feed(batch) | given), strict=True))

        return invoke

    def jittered(self, rng: Generator) -> Inspector:
        twin = rounding.jittered(self._model, rng)
        return OnnxInspector(twin, self._start, self._feed, self._size)
