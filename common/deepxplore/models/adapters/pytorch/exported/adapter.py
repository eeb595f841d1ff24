"""Programs of `torch.export`, as .pt2 files or in memory."""

import hashlib
import io
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .....core.devices import Device
from .....core.errors import InputError, needs_extra, reading
from ...base import Adapter, Input, Loading, Pass, has_suffix
from ...inspection import Inspector
from ..quiet import quietly
from . import signature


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
            else:  # It is the caller's own object already.
                sys.modules["torch"].export.save(source, buffer := io.BytesIO())
                self._content, self.loading = buffer.getvalue(), replace(loading, allow_code=True)
            self._program, saved = archive.load(self._content, shown, self.loading.allow_code)
            self._read_signature(saved)
        self._taps = graph.find_taps(self._program.graph)
        types = {getattr(node.meta.get("val"), "dtype", None) for node in self._program.graph.nodes}
        rounds = any(word in str(types) for word in ("float16", "float8", "int8"))
        self.batch_independent = self._rows.most == 1 or not rounds
        self.engine: Torch = Torch()
        self.place("auto")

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
        if not first or not all(own and own[0][:2] == first[0][0][:2] for own in first):
            raise InputError(
                f"The inputs of model {self.name} do not all start with one batch axis. Export "
                "it with a batch of each."
            )
        self._rows = first[0][0]
        self.inputs = {
            name: Input(
                tuple(
                    own.least if own.least == own.most else None for own in self._sides[name][1:]
                ),
                np.dtype(str(dtype).removeprefix("torch.").replace("bfloat16", "float32")).type,
            )
            for name, dtype in self._fed.values()
        }

    @staticmethod
    def recognises(source: Any) -> bool:
        export = sys.modules.get("torch.export")
        return has_suffix(source, ".pt2") or bool(
            export and isinstance(source, export.ExportedProgram)
        )

    def place(self, device: str | Device) -> None:
        super().place(device)
        self._fixed = {
            at: own.detach().to(self.engine.torch_device) if hasattr(own, "detach") else own
            for at, own in self._fixed.items()
        }

    def fingerprint(self) -> str:
        return hashlib.sha256(self._content).hexdigest()

    def format_1_hash(self) -> str | None:
        return None

    def recipe(self) -> Callable[[], Adapter]:
        return partial(Exported, self._content, replace(self.loading, name=self.name))

    def run(self, batch: Any) -> Pass:
        return self._run(batch, {})

    def run_with_layers(self, batch: Any) -> Pass:
        return self._run(batch, self._taps)

    def _run(self, batch: Any, taps: dict[Any, Any]) -> Pass:
        """In batches that the program takes, the last filled with copies of the last input."""
        import torch

        batch = batch if isinstance(batch, dict) else dict.fromkeys(self.inputs, batch)
        self._check_sides(batch)
        count = len(next(iter(batch.values())))
        rows = int(min(max(count, self._rows.least), self._rows.most))
        chunks = torch.arange(-(-count // rows) * rows).clamp(max=count - 1).split(rows)
        passes = [self._pass({k: own[at] for k, own in batch.items()}, rows, taps) for at in chunks]

        def joined(tensors: list[Any]) -> Any:
            return (torch.cat(tensors) if len(tensors) > 1 else tensors[0])[:count]

        outputs, activations = {}, {}
        for name in passes[0].outputs:
            outputs[name] = joined([own.outputs[name] for own in passes])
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
        from ..inspection import Enter, TorchInspector

        def call(batch: Any, enter: Enter) -> Any:
            batch = batch if isinstance(batch, dict) else dict.fromkeys(self.inputs, batch)
            return self._pass(batch, rows, {}, enter).outputs

        rows = max(int(self._rows.least), 1)
        types = (getattr(own, "dtype", None) for own in self._fixed.values())
        return TorchInspector(call, self.engine, types, rows)

    def _check_sides(self, batch: dict[str, Any]) -> None:
        lengths: dict[str, int] = {}
        for name, sides in self._sides.items():
            for side, length in zip(sides[1:], batch[name].shape[1:], strict=True):
                unequal = side.symbol and lengths.setdefault(side.symbol, length) != length
                if unequal or not side.least <= length <= side.most:
                    raise ValueError(f"it was not exported for {tuple(batch[name].shape[1:])}")

    def _pass(
        self, batch: dict[str, Any], rows: int, taps: dict[Any, Any], enter: Any = None
    ) -> Pass:
        from ...engines.torch import LastActivations
        from ..layers import Layers
        from .graph import Run

        fed = {at: batch[name].to(dtype).contiguous() for at, (name, dtype) in self._fed.items()}
        arguments, result = self._fixed | fed, Pass(None)
        layers = Layers(rows, self.loading.exclude_layers, result)
        run = Run(self._program.graph_module, self.engine.torch_device, taps, layers, enter)
        with LastActivations() as activations:
            values = run.run(*(arguments[at] for at in sorted(arguments)))
        specs = zip(self._program.graph_signature.output_specs, values, strict=True)
        values = [own for spec, own in specs if spec.kind.name == "USER_OUTPUT"]
        result.last_activation = activations.of
        result.outputs = {
            name: own
            for name, own in zip(self._output_names, values, strict=True)
            if getattr(own, "shape", ())[:1] == (rows,)
        }
        return result
