"""Makes copies of a float ONNX file with ONNX Runtime's quantisers."""

from pathlib import Path

import onnx
from onnxruntime.quantization.registry import IntegerOpsRegistry, QDQRegistry, QLinearOpsRegistry

from ....core.errors import InputError
from ..base import Adapter
from ..quantiser import (
    DYNAMIC,
    FLOAT16,
    FLOAT32,
    STATIC,
    Quantiser,
    Recipe,
    listed,
    reading_batches,
    run_lines,
)
from .adapter import Onnx
from .graph import Graph

_PER_CHANNEL_OPSET = 13
_PER_CHANNEL = {"per_channel": "True"}
# Without VNNI, sums of signed 8-bit products saturate on x86. These two avoid that.
_UNSIGNED = _PER_CHANNEL | dict.fromkeys(("weight_type", "activation_type"), "q.QuantType.QUInt8")
_SEVEN_BITS = _PER_CHANNEL | {"reduce_range": "True"}
# One batch at a time, or else every activation of every batch is held in memory.
_PERCENTILE = _PER_CHANNEL | {
    "calibrate_method": "q.CalibrationMethod.Percentile",
    "extra_options": "{'CalibStridedMinMax': 1}",
}
_WITH_WEIGHTS = ["Conv", "ConvTranspose", "Gather", "Gemm", "MatMul"]
# These round nothing by themselves, and only pass on a tensor that is rounded already.
_PASSIVE = (
    *("Relu", "Clip", "MaxPool", "Reshape", "Transpose"),
    *("Squeeze", "Unsqueeze", "Flatten", "Slice"),
)
_ROUNDING = {*QDQRegistry, *QLinearOpsRegistry} - {*_PASSIVE}
# ONNX Runtime computes 16-bit layers in float, so only weights are worth rounding.
_WIDE = _PER_CHANNEL | {
    "activation_type": "q.QuantType.QInt16",
    "op_types_to_quantize": repr(_WITH_WEIGHTS),
    "extra_options": "{'QuantizeBias': False}",
}
_READER = [
    "class Reader(list):",
    "    def set_range(self, start_index, end_index): self.left = self[start_index:end_index]",
    "    def get_next(self): return self.left.pop(0) if self.left else None",
    "reader = Reader(batches)",
    "reader.set_range(0, len(batches))",
]


class OnnxQuantiser(Quantiser):
    def __init__(self, name: str, source: Adapter, copy: Onnx) -> None:
        if not isinstance(source, Onnx):
            raise InputError(
                f"{name} is not an ONNX file, and ONNX Runtime quantises only those. Export it "
                "in float32, as with torch.onnx.export, and give that file as the source, with "
                "the --preprocess that it needs."
            )
        if (precision := source.inspector().precision) != "float32":
            raise InputError(
                f"{name} is already in {precision}. Give the float32 model first, then its copy."
            )
        self._source, self._copy = source.source, copy
        self._model = Graph(self._source).model
        self.families = _families(copy)

    def _lines(self, recipe: Recipe, to: Path, calibration: Path) -> list[str]:
        lines = ["import numpy as np, onnx, onnxruntime.quantization as q"]
        # Given a path, the quantiser would write a scratch file beside it.
        lines.append(f"model = onnx.load({str(self._source)!r})")
        opsets = {opset.domain: opset.version for opset in self._model.opset_import}
        if "per_channel" in recipe.settings and 0 < opsets.get("", 0) < _PER_CHANNEL_OPSET:
            lines.append(
                f"model = onnx.version_converter.convert_version(model, {_PER_CHANNEL_OPSET})"
            )
        settings = dict(recipe.settings)
        if recipe.in_float:
            option = "node_block_list" if recipe.kind == FLOAT16 else "nodes_to_exclude"
            settings[option] = listed(recipe.in_float)
            if not all(node.name for node in self._model.graph.node):
                lines.append(
                    "for node in model.graph.node: node.name = node.name or node.output[0]"
                )
        options = "".join(f",\n    {name}={value}" for name, value in settings.items())
        if recipe.kind == STATIC:
            call = f"q.quantize_static(model, {str(to)!r}, reader{options})"
            return [*lines, *reading_batches(calibration), *_READER, call]
        if recipe.kind == DYNAMIC:
            return [*lines, f"q.quantize_dynamic(model, {str(to)!r}{options})"]
        if recipe.kind == FLOAT16:
            lines.append("from onnxruntime.transformers.float16 import convert_float_to_float16")
            lines.append(f"model = convert_float_to_float16(model{options})")
        return [*lines, f"onnx.save(model, {str(to)!r})"]

    def script(self, recipe: Recipe, to: Path, calibration: Path) -> str:
        return "\n".join(self._lines(recipe, to, calibration))

    def write(self, recipe: Recipe, to: Path, calibration: Path) -> None:
        run_lines(self._lines(recipe, to, calibration))

    def layers(self, recipe: Recipe, made: Path) -> list[str]:
        kinds = {node.name or node.output[0]: node.op_type for node in self._model.graph.node}
        if recipe.kind == FLOAT16:
            return [name for name, kind in kinds.items() if kind != "Constant"]
        if recipe.kind == STATIC:
            rounded = _WITH_WEIGHTS if recipe.settings == _WIDE else _ROUNDING
            return [name for name, kind in kinds.items() if kind in rounded]
        # The dynamic quantiser first turns each Gemm into a MatMul of another name.
        return [
            f"{name}_MatMul" if kind == "Gemm" else name
            for name, kind in kinds.items()
            if kind in (*IntegerOpsRegistry, "Gemm")
        ]

    def unchanged(self) -> bytes:
        path, *weight_files = self._copy.hashed_files()
        return onnx.load(path).SerializeToString() if weight_files else path.read_bytes()


def _families(copy: Onnx) -> list[list[Recipe]]:
    """The first recipes keep the copy's operators and integer types, for its hardware's sake."""
    inspector, graph = copy.inspector(), Graph(copy.source).model.graph
    keeps_io = all(declared.dtype != "float16" for declared in copy.inputs.values())
    half = [Recipe("float16", FLOAT16, {"keep_io_types": repr(keeps_io)})]
    if inspector.precision != "int8":
        return [] if inspector.precision == FLOAT32 else [half]
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    unsigned = {name for name in types if types[name] == onnx.TensorProto.UINT8}
    kind, kept = DYNAMIC if inspector.dynamic else STATIC, {}
    if any(t.name in unsigned and len(t.dims) > 1 for t in graph.initializer):
        kept["weight_type"] = "q.QuantType.QUInt8"
    if kind == STATIC:
        if any(n.op_type == "QuantizeLinear" and n.input[-1] in unsigned for n in graph.node):
            kept["activation_type"] = "q.QuantType.QUInt8"
        if any(node.op_type.startswith(("QLinear", "QGemm")) for node in graph.node):
            kept["quant_format"] = "q.QuantFormat.QOperator"
    narrow = [
        Recipe(f"{kind} int8 with per-channel weights", kind, kept | _PER_CHANNEL),
        Recipe(f"{kind} int8 with 7-bit per-channel weights", kind, kept | _SEVEN_BITS),
    ]
    if kind == STATIC:
        title = "static int8 with per-channel weights and percentile calibration"
        narrow.append(Recipe(title, kind, kept | _PERCENTILE))
        if kept | _UNSIGNED != narrow[0].settings:
            narrow.append(Recipe("static uint8 with per-channel weights", kind, kept | _UNSIGNED))
    return [
        narrow,
        [Recipe("per-channel int8 weights with 16-bit activations", STATIC, _WIDE)],
        half,
    ]
