"""Looks inside an ONNX file, by making its inner tensors outputs of the graph.

The graph runs as it is written, without the runtime's fusions.
"""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ....core.arrays import Array, Generator
from ..inspection import INPUT, Grid, Inspector, jitter, row_by_row

_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)
_SMALL_INTEGERS = (TensorProto.INT8, TensorProto.UINT8, TensorProto.INT4, TensorProto.UINT4)
_SIXTEEN_BITS = (TensorProto.INT16, TensorProto.UINT16)
_MOVES = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze", "Pad")


def _in_order(nodes: Sequence[Any]) -> list[Any]:
    """The file's own order where it is valid. Float16 converters put their casts last."""
    makers = {name: at for at, node in enumerate(nodes) for name in node.output if name}
    needs = {at: {makers[n] for n in own.input if n in makers} for at, own in enumerate(nodes)}
    sorter, ready, order = TopologicalSorter(needs), list[int](), []
    sorter.prepare()
    while sorter.is_active():
        ready = sorted([*ready, *sorter.get_ready()], reverse=True)
        order.append(ready.pop())
        sorter.done(order[-1])
    return [nodes[at] for at in order]


class OnnxInspector(Inspector):
    """Args:
    start: Makes a session from a serialised model.
    feed: Gives a session's inputs from arrays by name, or under None for the only input.
    """

    can_jitter = True

    def __init__(
        self, model: Any, start: Callable[[bytes], Any], feed: Callable[[Any], Any], rows: int
    ) -> None:
        super().__init__()
        self._model, self._start, self._feed, self._rows = model, start, feed, rows
        self._sessions: dict[tuple[str, ...], Any] = {}
        self._constants = {own.name: own for own in model.graph.initializer}
        for node in model.graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self._constants[node.output[0]] = node.attribute[0].t
        types = {own.data_type for own in self._constants.values()}
        types |= {
            a.i
            for n in model.graph.node
            if n.op_type == "Cast"
            for a in n.attribute
            if a.name == "to"
        }
        if any("Quant" in node.op_type or "NBits" in node.op_type for node in model.graph.node):
            self.precision = "int8"
        elif TensorProto.FLOAT16 in types:
            self.precision = "float16"
        self._scales: dict[str, tuple[Any, Any]] = {}
        self._tensors = self._inner_tensors()
        self.outputs = [own.name for own in model.graph.output]

    def _inner_tensors(self) -> dict[str, str]:
        """The layer of each tensor that depends on an input, and is not rounded at once."""
        graph = self._model.graph
        varying = {own.name: INPUT for own in graph.input if own.name not in self._constants}
        readers: dict[str, set[str]] = {own.name: {"output"} for own in graph.output}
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
                shown += [node.output[0]] * (node.op_type not in _MOVES or is_end)
                self._note_grid(node)
        inputs = [name for name, layer in varying.items() if name not in shown and layer == INPUT]
        names = [*inputs[:1] * (len(graph.input) == 1), *shown]
        return {name: varying[name] for name in names if readers.get(name) != {"QuantizeLinear"}}

    def _note_grid(self, node: Any) -> None:
        """Operators on integers name their result's scale and zero point among their inputs."""
        at = {"QuantizeLinear": 1, "DequantizeLinear": 1, "QLinearConcat": 0, "QGemm": 7}.get(
            node.op_type
        )
        if at is None and node.op_type.startswith("QLinear"):
            at = 6 if len(node.input) >= 8 else 3
        if (
            at is None
            or (node.input[at : at + 1] and node.input[at] not in self._constants)
            or len(node.input) <= at
        ):
            return
        scale, *zero = (
            numpy_helper.to_array(self._constants[n]) for n in node.input[at : at + 2] if n
        )
        point = zero[0] if zero else np.zeros((), np.uint8)
        if point.dtype.itemsize <= 2 and "int" in point.dtype.name:
            self.grids[node.output[0]] = Grid.of(scale, point, point.dtype)
            if node.op_type != "DequantizeLinear" and scale.size == 1:
                self._scales[node.output[0]] = (np.float32(scale.item()), np.float32(point.item()))

    def layer_of(self, tensor: str) -> str:
        return self._tensors.get(tensor, tensor)

    def run(
        self, batch: Any, wanted: Collection[str] | None = None, forced: Mapping[str, Array] = {}
    ) -> dict[str, Array]:
        if (key := tuple(forced)) not in self._sessions:
            self._sessions = {(): self._sessions.get(()) or self._open(())}
            self._sessions[key] = self._open(key) if key else self._sessions[()]
        session = self._sessions[key]
        types = {own.name: own.type for own in session.get_outputs()}
        real = [
            n
            for n in self._tensors
            if n in self._scales or types[n].startswith(("tensor(float", "tensor(double"))
        ]
        names = [name for name in real if wanted is None or name in wanted]

        def run(inputs: Any, values: Mapping[str, Array]) -> dict[str, Array]:
            given = {f"forced {name}": own.astype(np.float32) for name, own in values.items()}
            results = session.run(names, self._feed(inputs) | given)
            scales = (self._scales.get(name, (1, 0)) for name in names)
            return {
                name: own.astype(np.float32, copy=False)
                if scale == 1 and not zero
                else (own - zero) * scale
                for name, own, (scale, zero) in zip(names, results, scales, strict=True)
            }

        return row_by_row(run, batch, forced, self._rows)

    def _open(self, forced: Collection[str]) -> Any:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        graph, nodes = model.graph, []

        def replacing(name: str) -> list[Any]:
            graph.input.append(
                helper.make_tensor_value_info(f"forced {name}", TensorProto.FLOAT, None)
            )
            return [
                helper.make_node("Shape", [name], [f"shape of {name}"]),
                helper.make_node(
                    "Reshape", [f"forced {name}", f"shape of {name}"], [f"new {name}"]
                ),
            ]

        for name in [own.name for own in graph.input if own.name in forced]:
            nodes += replacing(name)
        for node in self._model.graph.node:
            nodes.append(own := onnx.NodeProto())
            own.CopyFrom(node)
            own.input[:] = [f"new {name}" if name in forced else name for name in node.input]
            nodes += [new for name in node.output if name in forced for new in replacing(name)]
        del graph.node[:]
        graph.node.extend(nodes)
        graph.output.extend(
            onnx.ValueInfoProto(name=n) for n in self._tensors if n not in self.outputs
        )
        return self._start(model.SerializeToString())

    def jittered(self, rng: Generator) -> Inspector:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        twin = OnnxInspector(model, self._start, self._feed, self._rows)
        # Scales and zero points say what the precision is, and are not subject to it.
        fixed = {
            n
            for node in model.graph.node
            if "uantizeLinear" in node.op_type
            for n in node.input[1:]
        }
        for name, tensor in twin._constants.items():
            rounded = tensor.data_type in (*_FLOATS, *_SMALL_INTEGERS, *_SIXTEEN_BITS)
            is_setting = name in fixed or name.endswith(("zero_point", "scale", "scales"))
            if rounded and not is_setting and np.prod(tensor.dims) > 4:
                moved = jitter(numpy_helper.to_array(tensor), rng)
                tensor.CopyFrom(numpy_helper.from_array(moved, tensor.name))
        nodes = [new for node in model.graph.node for new in _dithered(node, rng)]
        model.graph.ClearField("node")
        model.graph.node.extend(nodes)
        return twin


def _dithered(node: Any, rng: Generator) -> list[Any]:
    """Makes a dynamic quantiser round at random, and copies any other node.

    Outliers can make its step so coarse that jittered weights change nothing in how it rounds.
    """
    own = copy.deepcopy(node)
    if own.op_type != "DynamicQuantizeLinear":
        return [own]
    values, make = own.input[0], helper.make_node
    step, noise, moves, moved, *unused = (f"dither {n} of {own.output[0]}" for n in range(6))
    own.input[0] = moved
    seed = float(rng.integers(2**20))
    return [
        make("DynamicQuantizeLinear", [values], [unused[0], step, unused[1]]),
        make("RandomUniformLike", [values], [noise], low=-0.5, high=0.5, seed=seed),
        make("Mul", [noise, step], [moves]),
        make("Add", [values, moves], [moved]),
        own,
    ]
