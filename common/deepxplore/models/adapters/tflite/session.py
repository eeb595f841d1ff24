"""Runs a file in LiteRT's interpreter, each call from a clean state."""

from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from ....core.environment import native_logs_muted
from ....core.errors import InputError
from ..converted import Named


class Session:
    """Attributes:
    inputs, outputs: LiteRT's details of each, by its name in the signature if there is one.
    interpreter: The one that ran last. `options` are for its constructor.
    """

    def __init__(self, path: Path, content: bytes, **options: Any) -> None:
        self._path, self._content, self._options = path, content, options
        with native_logs_muted():
            self.interpreter = self._open()  # It verifies the file, so it comes first.
        model = schema.Model.GetRootAs(self._content)
        codes = [model.OperatorCodes(at) for at in range(model.OperatorCodesLength())]
        self.custom = [code.CustomCode().decode() for code in codes if code.CustomCode()]
        self._outlives_reset = _has_inner_variables(model) or any(
            code.BuiltinCode() == schema.BuiltinOperator.VAR_HANDLE for code in codes
        )
        self._signature = _signature(model)
        self._shapes: list[tuple[int, ...]] | None = None
        if self._signature:
            runner = self.interpreter.get_signature_runner(self._signature)
            self.inputs, self.outputs = runner.get_input_details(), runner.get_output_details()
        else:
            self.inputs = {x["name"]: x for x in self.interpreter.get_input_details()}
            self.outputs = {x["name"]: x for x in self.interpreter.get_output_details()}

    def invoke(self, inputs: Named) -> Named:
        shapes = [values.shape for values in inputs.values()]
        if shapes == self._shapes and not self._outlives_reset:
            self.interpreter.reset_all_variables()
            return self._call(inputs)
        self._shapes = None
        try:
            with native_logs_muted():
                self.interpreter = self._open()
                outputs = self._call(inputs)
        except RuntimeError as error:
            self._refuse_missing_operators(error)
            raise
        self._shapes = shapes
        return outputs

    def _open(self) -> Any:
        return Interpreter(model_content=self._content, **self._options)

    def _call(self, inputs: Named) -> Named:
        interpreter = self.interpreter
        if self._signature:
            return interpreter.get_signature_runner(self._signature)(**inputs)
        if self._shapes is None:
            for name, values in inputs.items():
                interpreter.resize_tensor_input(self.inputs[name]["index"], values.shape)
            interpreter.allocate_tensors()
        for name, values in inputs.items():
            interpreter.set_tensor(self.inputs[name]["index"], values)
        interpreter.invoke()
        return {name: interpreter.get_tensor(x["index"]) for name, x in self.outputs.items()}

    def _refuse_missing_operators(self, error: RuntimeError) -> None:
        """LiteRT has some custom operators, so only its failure tells that one is missing."""
        if "Flex delegate" in str(error):
            names = [name.removeprefix("Flex") for name in self.custom if name.startswith("Flex")]
            what = f"the TensorFlow (Flex) operators {', '.join(names)}"
        elif "unresolved custom op" in str(error):
            what = f"the custom operators {', '.join(self.custom)}"
        else:
            return
        raise InputError(
            f"{self._path} needs {what}, which LiteRT lacks. Convert it with built-in operators "
            "only, or run it in a function of your own and give module:function."
        ) from error


def _signature(model: Any) -> str | None:
    """The default one, or else that of the main graph."""
    signatures = (model.SignatureDefs(at) for at in range(model.SignatureDefsLength()))
    graphs = {(s.SignatureKey() or b"").decode(): s.SubgraphIndex() for s in signatures}
    if "serving_default" in graphs:
        return "serving_default"
    return next((key for key, graph in graphs.items() if graph == 0), None)


def _has_inner_variables(model: Any) -> bool:
    """A reset reaches only the main graph's, and needs that graph to have run."""
    graphs = [model.Subgraphs(at) for at in range(model.SubgraphsLength())]
    tensors = (graph.Tensors(at) for graph in graphs for at in range(graph.TensorsLength()))
    return len(graphs) > 1 and any(tensor.IsVariable() for tensor in tensors)
