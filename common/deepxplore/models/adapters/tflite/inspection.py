"""Looks inside a TFLite file, with LiteRT's own kernels and every tensor kept."""

import copy
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from ....core.arrays import Array, Generator
from ....core.environment import native_logs_muted
from ..inspection import INPUT, Grid, Inspector, jitter, row_by_row
from .quantisation import quantised

_TYPES = schema.TensorType
_NUMPY_TYPES = {
    _TYPES.FLOAT32: np.float32,
    _TYPES.FLOAT16: np.float16,
    _TYPES.INT16: np.int16,
    _TYPES.INT8: np.int8,
    _TYPES.UINT8: np.uint8,
}
_OPERATORS = schema.BuiltinOperator
_MOVES = (_OPERATORS.RESHAPE, _OPERATORS.TRANSPOSE, _OPERATORS.PAD, _OPERATORS.SHAPE)


def _scale(tensor: Any) -> tuple[float, int] | None:
    own = tensor.quantization
    if own is None or own.scale is None or not len(own.scale) or tensor.type == _TYPES.FLOAT32:
        return None
    return float(own.scale[0]), int(own.zeroPoint[0])


class TFLiteInspector(Inspector):
    """`inputs` gives the index of each input tensor, by the name under which it is fed."""

    can_jitter = True

    def __init__(self, model: Any, inputs: Mapping[str, int]) -> None:
        super().__init__()
        self._model, self._inputs, self._graph = model, inputs, model.subgraphs[0]
        self._interpreters: dict[tuple[str, ...], Any] = {}
        types = {own.type for own in self._graph.tensors}
        if any(_scale(own) for own in self._graph.tensors):
            self.precision = "int8"
        elif _TYPES.FLOAT16 in types:
            self.precision = "float16"
        self._tensors = {str(index): index for index in self._inner_tensors()}
        for name, index in self._tensors.items():
            if scale := _scale(tensor := self._graph.tensors[index]):
                self.grids[name] = Grid.of(*scale, _NUMPY_TYPES[tensor.type])
        self.outputs = [str(index) for index in self._graph.outputs]

    @classmethod
    def of(cls, content: bytes, inputs: Mapping[str, int]) -> "TFLiteInspector":
        return cls(schema.ModelT.InitFromPackedBuf(content), inputs)

    def _inner_tensors(self) -> list[int]:
        """Those that depend on an input, and are not rounded at once."""
        graph = self._graph
        varying, shown = set(graph.inputs), [*graph.inputs][:1] * (len(graph.inputs) == 1)
        for operator in graph.operators:
            codes = self._model.operatorCodes[operator.opcodeIndex]
            code = max(codes.builtinCode, codes.deprecatedBuiltinCode)
            if varying & set(operator.inputs):
                varying.update(operator.outputs)
                if code == _OPERATORS.QUANTIZE and not _scale(graph.tensors[operator.inputs[0]]):
                    shown = [index for index in shown if index != operator.inputs[0]]
                shown += [
                    own for own in operator.outputs if code not in _MOVES or own in graph.outputs
                ]
        return [int(index) for index in shown if graph.tensors[index].type in _NUMPY_TYPES]

    def layer_of(self, tensor: str) -> str:
        """A fused tensor lists all that went into it, and the first name is the last step's."""
        if int(tensor) in self._graph.inputs:
            return INPUT
        return str(self._graph.tensors[int(tensor)].name.decode().partition(";")[0])

    def run(
        self, batch: Any, wanted: Collection[str] | None = None, forced: Mapping[str, Array] = {}
    ) -> dict[str, Array]:
        if (key := tuple(forced)) not in self._interpreters:
            self._interpreters = {key: self._open(key)}
        interpreter, count = self._interpreters[key], len(self._graph.tensors)
        names = [name for name in self._tensors if wanted is None or name in wanted]

        def run(inputs: Mapping[Any, Array], values: Mapping[str, Array]) -> dict[str, Array]:
            given = {self._inputs.get(name, self._graph.inputs[0]): inputs[name] for name in inputs}
            given |= {count + at: own for at, own in enumerate(values.values())}
            self._invoke(interpreter, given)
            tensors = {}
            for name in names:
                scale, zero = _scale(self._graph.tensors[int(name)]) or (1.0, 0)
                tensors[name] = (
                    interpreter.get_tensor(int(name)).astype(np.float32) - zero
                ) * scale
            return tensors

        return row_by_row(
            run, batch, forced, int(self._graph.tensors[self._graph.inputs[0]].shape[0])
        )

    def _invoke(self, interpreter: Any, given: Mapping[int, Array]) -> None:
        details = {own["index"]: own for own in interpreter.get_input_details()}
        if resized := [i for i in given if given[i].size != np.prod(details[i]["shape"])]:
            for index in resized:
                interpreter.resize_tensor_input(index, given[index].shape)
            interpreter.allocate_tensors()
        interpreter.reset_all_variables()
        for index, values in given.items():
            own = values if index in resized else values.reshape(details[index]["shape"])
            interpreter.set_tensor(index, quantised(own, details[index]))
        interpreter.invoke()

    def _open(self, forced: Collection[str]) -> Any:
        """Each forced tensor gets a twin among the inputs, which its readers take instead."""
        model, graph = copy.copy(self._model), copy.copy(self._graph)
        twins = {int(name): len(graph.tensors) + at for at, name in enumerate(forced)}
        graph.tensors = [*graph.tensors, *(graph.tensors[index] for index in twins)]
        graph.inputs = [*graph.inputs, *twins.values()]
        graph.operators = [copy.copy(operator) for operator in graph.operators]
        for operator in graph.operators:
            operator.inputs = [twins.get(index, index) for index in operator.inputs]
        model.subgraphs, model.signatureDefs = [graph, *model.subgraphs[1:]], None
        builder = flatbuffers.Builder(2**20)
        builder.Finish(model.Pack(builder), b"TFL3")
        with native_logs_muted(), warnings.catch_warnings(action="ignore"):
            interpreter = Interpreter(
                model_content=bytes(builder.Output()),
                experimental_preserve_all_tensors=True,
                experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            )
            interpreter.allocate_tensors()
        return interpreter

    def jittered(self, rng: Generator) -> Inspector:
        model = copy.copy(self._model)
        model.buffers = [copy.copy(buffer) for buffer in model.buffers]
        for index, kind in {own.buffer: own.type for own in self._graph.tensors}.items():
            data = model.buffers[index].data
            if kind in _NUMPY_TYPES and data is not None and len(data) > 8:
                weights = np.frombuffer(bytes(data), _NUMPY_TYPES[kind])
                moved = jitter(weights, rng)
                # The kernels rely on weights staying within ±127.
                model.buffers[index].data = (
                    np.maximum(moved, -127) if kind == _TYPES.INT8 else moved
                ).view(np.uint8)
        return TFLiteInspector(model, self._inputs)
