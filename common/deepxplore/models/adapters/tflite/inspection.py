"""Looks inside a TFLite file, with LiteRT's built-in kernels and every tensor kept."""

import copy
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import flatbuffers
import ml_dtypes
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType

from ....core.arrays import Array, Generator
from ..converted import ConvertedInspector, Invoke, Named
from ..inspection import INPUT, Grid, Inspector, coarsest, jitter, jitter_packed
from .quantisation import quantised
from .session import Session

_TYPES = schema.TensorType
_NUMPY_TYPES = {
    _TYPES.FLOAT32: np.float32,
    _TYPES.FLOAT16: np.float16,
    _TYPES.INT16: np.int16,
    _TYPES.INT8: np.int8,
    _TYPES.UINT8: np.uint8,
}
# By name, since older versions of LiteRT lack some.
_TYPE_NAMES = {kind: name.lower() for name, kind in vars(_TYPES).items() if name.isupper()}
_PACKED_BITS = {"int4": 4, "uint4": 4, "int2": 2}
_OPERATORS = schema.BuiltinOperator
_MOVES = (_OPERATORS.RESHAPE, _OPERATORS.TRANSPOSE, _OPERATORS.PAD, _OPERATORS.SHAPE)
# On 16 bits these interpolate in a table, so their results are only as exact as on 11.
_TABULATED = ("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "TANH", "EXP", "LOG", "GELU", "RSQRT")
_TABLE_STEPS = 2**11
_KEEP_TENSORS = {
    "experimental_preserve_all_tensors": True,
    "experimental_op_resolver_type": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
}


def _fitted(values: Array, details: Any) -> Array:
    """In a tensor's type, and in its shape unless their number differs."""
    fits = values.size == np.prod(details["shape"])
    return quantised(values.reshape(details["shape"]) if fits else values, details)


def _scale(tensor: Any) -> tuple[float, int] | None:
    grid = tensor.quantization
    if grid is None or grid.scale is None or not len(grid.scale) or tensor.type == _TYPES.FLOAT32:
        return None
    return float(grid.scale[0]), int(grid.zeroPoint[0])


def _is_quantised(tensor: Any) -> bool:
    """Weights that are quantised in blocks have their scales in another tensor."""
    return bool(_scale(tensor) or (tensor.quantization and tensor.quantization.detailsType))


def _has_hybrid_operator(graph: Any) -> bool:
    """One with float inputs and integer weights, which quantises those inputs by their range."""
    for operator in graph.operators or ():
        inputs = [] if operator.inputs is None else operator.inputs
        tensors = [graph.tensors[index] for index in inputs if index >= 0]
        if any(map(_is_quantised, tensors[1:])) and tensors[0].type == _TYPES.FLOAT32:
            return True
    return False


def _jittered(data: Array, kind: str, rng: Generator) -> Array:
    if kind in _PACKED_BITS:
        return jitter_packed(data, _PACKED_BITS[kind], rng, signed=kind.startswith("int"))
    if "float" not in kind and kind not in ("int8", "uint8", "int16"):
        return data
    moved = jitter(data.view(getattr(ml_dtypes, kind, kind)), rng)
    if kind == "int8":  # The kernels rely on weights staying within ±127.
        moved = np.maximum(moved, -127)
    return moved.view(np.uint8)


class TFLiteInspector(ConvertedInspector):
    """`inputs` gives the index of each input tensor, by the name under which it is fed."""

    def __init__(self, path: Path, model: Any, inputs: Mapping[str, int]) -> None:
        self._path, self._model, self._inputs, self._graph = path, model, inputs, model.subgraphs[0]
        tensors = self._graph.tensors
        super().__init__(int(tensors[self._graph.inputs[0]].shape[0]))
        every = [tensor for graph in model.subgraphs for tensor in graph.tensors or ()]
        self._buffer_types = {tensor.buffer: _TYPE_NAMES[tensor.type] for tensor in every}
        floats = {name for tensor in every if "float" in (name := _TYPE_NAMES[tensor.type])}
        self.precision = "int8" if any(map(_is_quantised, every)) else coarsest(floats)
        self.dynamic = any(map(_has_hybrid_operator, model.subgraphs))
        for index in self._inner_tensors():
            name, tensor = str(index), tensors[index]
            # A fused tensor lists all that went into it, and the first name is the last step's.
            layer = (tensor.name or b"").decode().partition(";")[0]
            self.layers[name] = INPUT if index in self._graph.inputs else layer
            if scale := _scale(tensor):
                self.scales[name] = scale
                self.grids[name] = Grid.of(*scale, _NUMPY_TYPES[tensor.type])
        tabulated = [getattr(_OPERATORS, name) for name in _TABULATED]
        for operator in (x for x in self._graph.operators if self._code(x) in tabulated):
            if grid := self.grids.get(name := str(operator.outputs[0])):
                step = max(grid.step, (grid.high - grid.low) / _TABLE_STEPS)
                self.grids[name] = grid._replace(step=step)
        self.outputs = [str(index) for index in self._graph.outputs]

    def _code(self, operator: Any) -> int:
        codes = self._model.operatorCodes[operator.opcodeIndex]
        return int(max(codes.builtinCode, codes.deprecatedBuiltinCode))

    def _inner_tensors(self) -> list[int]:
        """Those that depend on an input, and are not rounded at once."""
        graph = self._graph
        varying, shown = set(graph.inputs), [*graph.inputs] if len(graph.inputs) == 1 else []
        for operator in graph.operators:
            code = self._code(operator)
            if varying & set(operator.inputs):
                varying.update(operator.outputs)
                if code == _OPERATORS.QUANTIZE and not _scale(graph.tensors[operator.inputs[0]]):
                    shown = [index for index in shown if index != operator.inputs[0]]
                shown += [i for i in operator.outputs if code not in _MOVES or i in graph.outputs]
        return [int(index) for index in shown if graph.tensors[index].type in _NUMPY_TYPES]

    def open(self, forced: Collection[str]) -> Invoke:
        """Each forced tensor gets a twin among the inputs, which its readers take instead."""
        model, graph = copy.copy(self._model), copy.copy(self._graph)
        twins = {int(name): len(graph.tensors) + at for at, name in enumerate(forced)}
        graph.tensors = [*graph.tensors, *(graph.tensors[index] for index in twins)]
        graph.inputs = [*graph.inputs, *twins.values()]
        for index in graph.inputs:  # A session goes by names, which may be missing or repeated.
            graph.tensors[index] = copy.copy(graph.tensors[index])
            graph.tensors[index].name = str(index)
        graph.operators = [copy.copy(operator) for operator in graph.operators]
        for operator in graph.operators:
            operator.inputs = [twins.get(index, index) for index in operator.inputs]
        model.subgraphs, model.signatureDefs = [graph, *model.subgraphs[1:]], None
        builder = flatbuffers.Builder(2**20)
        builder.Finish(model.Pack(builder), b"TFL3")
        with warnings.catch_warnings(action="ignore"):
            session = Session(self._path, bytes(builder.Output()), **_KEEP_TENSORS)

        def invoke(batch: Any, values: Named, names: list[str]) -> Named:
            given = {twins[int(name)]: values[name] for name in values}
            if isinstance(batch, dict):
                given |= {self._inputs[name]: batch[name] for name in batch}
            else:
                given[graph.inputs[0]] = batch
            fed = {str(i): _fitted(given[i], session.inputs[str(i)]) for i in given}
            with warnings.catch_warnings(action="ignore"):
                session.invoke(fed)
            return {name: session.interpreter.get_tensor(int(name)) for name in names}

        return invoke

    def jittered(self, rng: Generator) -> Inspector:
        model = copy.copy(self._model)
        model.buffers = [copy.copy(buffer) for buffer in model.buffers]
        for index, kind in self._buffer_types.items():
            if (data := model.buffers[index].data) is not None and len(data) > 8:
                model.buffers[index].data = _jittered(
                    np.frombuffer(bytes(data), np.uint8), kind, rng
                )
        return TFLiteInspector(self._path, model, self._inputs)
