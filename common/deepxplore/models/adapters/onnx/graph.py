"""What an ONNX file says of itself, read without running it."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from onnx import helper, numpy_helper

from ....core.errors import InputError
from ....core.files import real_path
from ....core.shapes import Shape

_KEEP_VALUES = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze")


class Graph:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model = onnx.load(path, "protobuf", load_external_data=False)
        graph = self.model.graph
        self.outputs = {output.name: output for output in graph.output}
        self._makers = {name: node for node in graph.node for name in node.output}
        self._constants = {tensor.name: tensor for tensor in graph.initializer}

    def weight_files(self) -> list[Path]:
        """The other files that hold its tensors."""
        folder = self.path.parent
        locations = {
            entry.value
            for tensor in _tensors(self.model)
            if tensor.data_location == onnx.TensorProto.EXTERNAL
            for entry in tensor.external_data
            if entry.key == "location"
        }
        for location in map(Path, sorted(locations)):
            leaves = location.is_absolute() or ".." in location.parts
            if leaves or not real_path(folder / location).is_relative_to(folder):
                raise InputError(
                    f"{self.path} keeps weights in {location}, which leads outside its folder and "
                    "is not read. Save the model with its weights beside it, as real files."
                )
            if not (folder / location).is_file():
                raise InputError(
                    f"{self.path} keeps its weights in {location}, which is missing. Put that "
                    "file beside it, under that name."
                )
        return sorted({folder / location for location in locations})

    def without_links(self, user: object) -> "Graph":
        """Itself, or a copy of its files that lasts as long as `user`.

        ONNX and its runtime refuse weights behind links, which is how the hub's cache keeps them.
        """
        files = [self.path, *self.weight_files()]
        if len(files) == 1 or not any(file.is_symlink() for file in files):
            return self
        folder = Path(tempfile.mkdtemp()).resolve()
        weakref.finalize(user, shutil.rmtree, folder, ignore_errors=True)
        for file in files:
            copy = folder / file.relative_to(self.path.parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
        return Graph(folder / self.path.name)

    def input_shapes_and_types(self) -> tuple[dict[str, Shape | None], dict[str, Any]]:
        # Old exporters list the weights among the inputs.
        inputs = [value for value in self.model.graph.input if value.name not in self._constants]
        return {x.name: shape_of(x) for x in inputs}, {x.name: type_of(x) for x in inputs}

    def origin(self, name: str, *also_through: str) -> Any:
        """The node that computes a tensor's values, or an empty node."""
        node = self._makers.get(name, onnx.NodeProto())
        if node.op_type in (*_KEEP_VALUES, *also_through):
            return self.origin(node.input[0], *also_through)
        return node

    def constant(self, name: str) -> list[Any]:
        """The values of a constant vector, or none."""
        tensor = self._constants.get(name) or attributes(self.origin(name)).get("value")
        if tensor is None:
            return []
        return numpy_helper.to_array(tensor, str(self.path.parent)).ravel().tolist()

    def inferred_shape(self, name: str) -> Shape | None:
        graph = onnx.shape_inference.infer_shapes(self.model).graph
        values = (*graph.input, *graph.output, *graph.value_info)
        return next((shape_of(value) for value in values if value.name == name), None)

    def zipped_classes(self) -> dict[str, list[Any]]:
        """For each output that gives a dict per row, its keys in the order of their columns."""
        origins = {name: self.origin(name) for name in self.outputs}
        return {n: classes_of(node) for n, node in origins.items() if node.op_type == "ZipMap"}

    @property
    def is_classical(self) -> bool:
        return any(node.domain == "ai.onnx.ml" for node in self.model.graph.node)

    def categories(self, name: str) -> list[str]:
        """Those that the encoder of a text input knows."""
        for node in (node for node in self.model.graph.node if node.input[:1] == [name]):
            settings = attributes(node)
            if known := settings.get("cats_strings") or settings.get("keys_strings"):
                return [category.decode() for category in known]
        return []

    @property
    def is_regressor(self) -> bool:
        if self.model.producer_name == "skl2onnx" and [*self.outputs] == ["variable"]:
            return True  # Its networks and nearest neighbours use only general operators.
        kinds = {node.op_type for node in self.model.graph.node}
        regresses = any(kind.endswith(("Regressor", "TreeEnsemble")) for kind in kinds)
        return regresses and not kinds & {"Softmax", "Sigmoid"}


def attributes(node: Any) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def classes_of(node: Any) -> list[Any]:
    lists = (a for a in node.attribute if a.name.startswith("classlabels_"))
    return [label for a in lists for label in (*a.ints, *map(bytes.decode, a.strings))]


def shape_of(value: Any) -> Shape | None:
    tensor = value.type.tensor_type
    sides = tuple(side.dim_value if side.dim_value > 0 else None for side in tensor.shape.dim)
    return sides if tensor.HasField("shape") else None


def type_of(value: Any) -> Any:
    """Its NumPy type. Text, sequences and maps are objects."""
    kind = value.type.tensor_type.elem_type
    return helper.tensor_dtype_to_np_dtype(kind or onnx.TensorProto.STRING)


def _tensors(message: Any) -> Iterator[Any]:
    """All of them, including those in attributes, branches, loops and functions."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from _tensors(part)
