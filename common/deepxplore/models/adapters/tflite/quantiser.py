"""Makes copies of a Keras model or a SavedModel with TensorFlow's TFLite converter."""

from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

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
    quietly,
    reading_batches,
    run_lines,
)
from ..saved_model import SavedModel
from .adapter import TFLite
from .quantisation import is_quantised

_OPERATORS = "target_spec.supported_ops"
_SIXTEEN_BY_EIGHT = "tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8"
_WIDE = Recipe(
    "per-channel int8 weights with 16-bit activations",
    STATIC,
    {_OPERATORS: f"[{_SIXTEEN_BY_EIGHT}, tf.lite.OpsSet.TFLITE_BUILTINS]"},
    selective=False,
)
_DYNAMIC = Recipe("dynamic-range int8", DYNAMIC, selective=False)
_HALF = Recipe("float16", FLOAT16, {"target_spec.supported_types": "[tf.float16]"}, selective=False)


class TFLiteQuantiser(Quantiser):
    """`path` is where the source was loaded from, if anywhere."""

    def __init__(self, name: str, source: Adapter, copy: TFLite, path: str | None) -> None:
        if source.network is None and not isinstance(source, SavedModel):
            raise InputError(
                f"{name} is neither a Keras model nor a SavedModel, and the TFLite converter takes "
                "only those. Give the one that the copy was converted from."
            )
        self._source, self._copy, self._path = source, copy, path or ""
        self._debuggers: dict[Path, Any] = {}
        self.families = _families(copy)

    def _lines(self, recipe: Recipe, to: Path, calibration: Path) -> list[str]:
        origin = "from_keras_model(model)"
        if isinstance(self._source, SavedModel):
            origin = f"from_saved_model({str(self._source.source)!r})"
        lines = ["import pathlib, numpy as np, tensorflow as tf"]
        lines.append(f"converter = tf.lite.TFLiteConverter.{origin}")
        if recipe.kind != FLOAT32:
            lines.append("converter.optimizations = [tf.lite.Optimize.DEFAULT]")
        if recipe.kind == STATIC:
            batch = "batch" if len(self._source.inputs) > 1 else "[*batch.values()]"
            lines += reading_batches(calibration)
            lines.append(
                f"converter.representative_dataset = lambda: ({batch} for batch in batches)"
            )
        if not recipe.in_float:
            lines += [f"converter.{name} = {value}" for name, value in recipe.settings.items()]
            return [*lines, f"pathlib.Path({str(to)!r}).write_bytes(converter.convert())"]
        return [
            *lines,
            "options = tf.lite.experimental.QuantizationDebugOptions(",
            f"    denylisted_nodes={listed(recipe.in_float)})",
            "debugger = tf.lite.experimental.QuantizationDebugger(",
            "    converter=converter, debug_options=options)",
            f"pathlib.Path({str(to)!r}).write_bytes(debugger.get_nondebug_quantized_model())",
        ]

    def script(self, recipe: Recipe, to: Path, calibration: Path) -> str:
        lines = self._lines(recipe, to, calibration)
        if self._path.endswith((".keras", ".h5")) and Path(self._path).is_file():
            lines.insert(1, f"model = tf.keras.models.load_model({self._path!r}, compile=False)")
        elif self._source.network is not None:
            lines.insert(1, "# `model` is your Keras model.")
        return "\n".join(lines)

    def write(self, recipe: Recipe, to: Path, calibration: Path) -> None:
        if recipe.in_float and (debugger := self._debuggers.get(calibration)):
            # It holds the converted and calibrated model, which takes far longer than the rest.
            debugger.options.denylisted_nodes = [*recipe.in_float]
            with quietly():
                to.write_bytes(debugger.get_nondebug_quantized_model())
            return
        names = run_lines(self._lines(recipe, to, calibration), model=self._source.network)
        if recipe.in_float:
            self._debuggers[calibration] = names["debugger"]

    def layers(self, recipe: Recipe, made: Path) -> list[str]:
        model = schema.ModelT.InitFromPackedBuf(made.read_bytes())
        graph, casts = model.subgraphs[0], ("tfl.quantize", "tfl.dequantize")
        tensors = (graph.tensors[operator.outputs[0]] for operator in graph.operators)
        names = (t.name.decode() for t in tensors if t.type == schema.TensorType.INT8)
        return [name for name in names if not name.startswith(casts)]

    def unchanged(self) -> bytes:
        return self._copy.source.read_bytes()


def _families(copy: TFLite) -> list[list[Recipe]]:
    """The first keeps the copy's integer inputs and outputs, which its hardware may need."""
    inspector, session = copy.inspector(), copy.session
    if inspector.precision != "int8":
        return [] if inspector.precision == FLOAT32 else [[_HALF]]
    kept = {
        f"inference_{side}_type": f"tf.{np.dtype(details['dtype']).name}"
        for side, tensors in (("input", session.inputs), ("output", session.outputs))
        for details in tensors.values()
        if is_quantised(details) and np.dtype(details["dtype"]).itemsize == 1
    }
    static = [Recipe("static int8 with per-channel weights", STATIC, kept)]
    if inspector.grids:
        return [static, [_WIDE], [_DYNAMIC], [_HALF]]
    return [[_DYNAMIC], static, [_WIDE], [_HALF]]
