"""Programs of `torch.export`, as .pt2 files or in memory."""

import hashlib
import io
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from .....core.devices import Device
from .....core.errors import InputError, needs_extra, reading
from ...base import Adapter, Input, Loading, Pass, has_suffix
from ...inspection import Inspector
from ...nested import mapped, row_count
from ..quiet import quietly
from . import signature


def _declared(sides: list[signature.Side], dtype: Any) -> Input:
    shape = tuple(side.least if side.least == side.most else None for side in sides[1:])
    name = str(dtype).removeprefix("torch.").replace("bfloat16", "float32")
    return Input(shape, np.dtype(name).type)


class Exported(Adapter):
    channels_first = True

    def __init__(self, source: Any, loading: Loading) -> None:
        """A worker's `source` is the file's content."""
        with needs_extra("torch"):
            from ...engines.torch import Torch
        from . import archive, graph

        super().__init__(source, loading)
        shown = str(source) if isinstance(source, Path) else self.name
        with reading(shown, "a torch.export file", "Save it with torch.export.save."), quietly():
            if isinstance(source, Path | bytes):
                self._content = source.read_bytes() if isinstance(source, Path) else source
            else:  # The caller already holds it in memory, so it is trusted.
                sys.modules["torch"].export.save(source, buffer := io.BytesIO())
                self._content, self.loading = buffer.getvalue(), replace(loading, allow_code=True)
            self._program, saved = archive.load(self._content, shown, self.loading.allow_code)
            self._read_signature(saved)
        if graph.is_training(self._program.graph_module):
            raise InputError(
                f"{shown} was exported in training mode, so its answers depend on chance or on "
                "the batch. Call eval() before you export it."
            )
        self._taps = graph.find_taps(self._program.graph, self._fixed)
        types = {getattr(node.meta.get("val"), "dtype", None) for node in self._program.graph.nodes}
        rounds = any(word in str(types) for word in ("float16", "float8", "int8"))
        self.batch_independent = self._rows.most == 1 or not rounds
        self.engine: Torch = Torch()
        self._copies: dict[Any, dict[int, Any]] = {}

    def _read_signature(self, saved: dict[str, Any]) -> None:
        program, (input_names, self._output_names) = self._program, signature.names(saved)
        if program.graph_signature.buffers_to_mutate:
            raise InputError(
                f"Model {self.name} changes its own state on each call. Call eval() before you "
                "export it."
            )
        state, names = {**program.state_dict, **program.constants}, iter(input_names)
        placeholders = program.graph.find_nodes(op="placeholder")
        # The graph's arguments by position: the fixed ones, and the names of the others.
        self._fixed: dict[int, Any] = {}
        self._fed: dict[int, tuple[str, Any]] = {}
        self._sides: dict[str, list[signature.Side]] = {}
        for at, spec in enumerate(program.graph_signature.input_specs):
            name, example = "" if spec.target else next(names), placeholders[at].meta.get("val")
            if spec.target or hasattr(spec.arg, "value"):
                self._fixed[at] = state[spec.target] if spec.target else spec.arg.value
            else:
                self._fed[at] = (name, example.dtype)
                self._sides[name] = signature.sides(saved, spec.arg.name)
        first = [sides[:1] for sides in self._sides.values()]
        if not first or not all(side and side[0][:2] == first[0][0][:2] for side in first):
            raise InputError(
                f"The inputs of model {self.name} do not all start with one batch axis. Export "
                "it with a batch of each."
            )
        self._rows = first[0][0]
        types = dict(self._fed.values())
        self.inputs = {name: _declared(self._sides[name], types[name]) for name in types}

    @staticmethod
    def recognises(source: Any) -> bool:
        export = sys.modules.get("torch.export")
        in_memory = export is not None and isinstance(source, export.ExportedProgram)
        return in_memory or has_suffix(source, ".pt2")

    def place(self, device: str | Device) -> None:
        super().place(device)
        self._copies.clear()

    @property
    def _placed(self) -> dict[int, Any]:
        """The fixed arguments, which go to the device on first use, when that choice is final."""
        if (there := self.engine.torch_device) not in self._copies:
            self._copies[there] = {
                at: value.detach().to(there) if hasattr(value, "detach") else value
                for at, value in self._fixed.items()
            }
        return self._copies[there]

    def fingerprint(self) -> str:
        return hashlib.sha256(self._content).hexdigest()

    def recipe(self) -> Callable[[], Adapter]:
        return partial(Exported, self._content, replace(self.loading, name=self.name))

    def run(self, batch: Any) -> Pass:
        return self._run(batch, {})

    def run_with_layers(self, batch: Any) -> Pass:
        return self._run(batch, self._taps)

    def _run(self, batch: Any, taps: dict[Any, Any]) -> Pass:
        """In batches that the program takes, the last filled with copies of the last input."""
        import torch

        self._check_sides(self._named(batch))
        count = row_count(batch)
        rows = int(min(max(count, self._rows.least), self._rows.most))
        chunks = torch.arange(-(-count // rows) * rows).clamp(max=count - 1).split(rows)
        passes = [self._pass(mapped(itemgetter(at), batch), rows, taps) for at in chunks]

        def joined(tensors: list[Any]) -> Any:
            return (torch.cat(tensors) if len(tensors) > 1 else tensors[0])[:count]

        outputs, activations = {}, {}
        for name in passes[0].outputs:
            outputs[name] = joined([p.outputs[name] for p in passes])
            kinds, logits = zip(*(p.last_activation(p.outputs[name]) for p in passes), strict=True)
            before = None if logits[0] is None else joined([*logits])
            activations[id(outputs[name])] = (kinds[0], before)
        return replace(
            passes[0],
            outputs=outputs.get("", outputs),
            last_activation=lambda output: activations[id(output)],
            layers={path: joined([p.layers[path] for p in passes]) for path in passes[0].layers},
        )

    def inspector(self) -> Inspector:
        from ..inspection import TorchInspector

        def call(batch: Any, enter: Callable[[str], None]) -> Any:
            return self._pass(batch, rows, {}, enter).outputs

        rows = max(int(self._rows.least), 1)
        weights = [value for value in self._placed.values() if hasattr(value, "dtype")]
        return TorchInspector(call, self.engine, [x.dtype for x in weights], weights, rows)

    def _named(self, batch: Any) -> dict[str, Any]:
        return batch if isinstance(batch, dict) else dict.fromkeys(self.inputs, batch)

    def _check_sides(self, batch: dict[str, Any]) -> None:
        lengths: dict[str, int] = {}
        for name, sides in self._sides.items():
            for side, length in zip(sides[1:], batch[name].shape[1:], strict=True):
                unequal = side.symbol and lengths.setdefault(side.symbol, length) != length
                if unequal or not side.least <= length <= side.most:
                    raise ValueError(f"it was not exported for {tuple(batch[name].shape[1:])}")

    def _pass(self, batch: Any, rows: int, taps: dict[Any, Any], enter: Any = None) -> Pass:
        from ...engines.torch import Trace
        from ..layers import Layers
        from .graph import Run

        batch, trace = self._named(batch), Trace(shape_ops=())
        fed = {at: batch[name].to(dtype).contiguous() for at, (name, dtype) in self._fed.items()}
        arguments, result = self._placed | fed, Pass(None, trace.last_activation)
        layers = Layers(rows, self.loading.exclude_layers, result)
        run = Run(self._program.graph_module, self.engine.torch_device, taps, layers, enter)
        values = trace.call(lambda given: run.run(*(given[at] for at in sorted(given))), arguments)
        specs = zip(self._program.graph_signature.output_specs, values, strict=True)
        values = [value for spec, value in specs if spec.kind.name == "USER_OUTPUT"]
        result.outputs = {
            name: value
            for name, value in zip(self._output_names, values, strict=True)
            if getattr(value, "shape", ())[:1] == (rows,)
        }
        return result
