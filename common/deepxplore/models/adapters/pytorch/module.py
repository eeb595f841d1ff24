"""PyTorch modules. The user's module is never changed, nor moved to another device."""

import copy
import hashlib
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, nullcontext
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ....core.devices import Device
from ....core.errors import InputError
from ..base import Adapter, Loading, Pass, call_with
from ..inspection import Inspector
from ..nested import mapped, row_count


class PyTorch(Adapter):
    channels_first = True

    def __init__(self, source: Any, loading: Loading) -> None:
        from ..engines.torch import Torch

        super().__init__(source, loading)
        if any(getattr(module, "training", False) for module in source.modules()):
            raise InputError(f"Model {self.name} is in training mode. Call its eval() first.")
        self.engine: Torch = Torch()
        tensors = [*chain(source.parameters(), source.buffers())]
        self._type = next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), None)
        self._home = tensors[0].device if tensors else None
        self.dtype = np.float64 if str(self._type) == "torch.float64" else np.float32
        quantised = any("quantiz" in type(module).__module__ for module in source.modules())
        self.batch_independent = "16" not in str(self._type) and not quantised
        self._needs_contiguous = False
        self.place("cpu" if quantised else "auto")

    @staticmethod
    def recognises(source: Any) -> bool:
        return "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module)

    def place(self, device: str | Device) -> None:
        super().place(device)
        there = self.engine.torch_device
        at_home = self._home in (None, there)
        self.module = self.source if at_home else copy.deepcopy(self.source).to(there)

    def fingerprint(self) -> str:
        """Of the weights, and of the layers as they describe themselves."""
        import torch

        from ..engines.torch import to_numpy

        digest = hashlib.sha256(str(self.source).partition(" at 0x")[0].encode())
        for name, value in self.source.state_dict().items():
            for tensor in filter(torch.is_tensor, value if isinstance(value, tuple) else [value]):
                array = to_numpy(tensor.dequantize() if tensor.is_quantized else tensor)
                digest.update(f"{name}{array.shape}".encode() + array.tobytes())
        return digest.hexdigest()

    def recipe(self) -> Callable[[], Adapter]:
        return partial(type(self), self.source, self.loading)

    def run(self, batch: Any) -> Pass:
        return self._run(batch, with_layers=False)

    def run_with_layers(self, batch: Any) -> Pass:
        return self._run(batch, with_layers=True)

    def _run(self, batch: Any, *, with_layers: bool) -> Pass:
        """Images keep their channels last in memory, which is faster, unless the module objects."""
        try:
            return self._pass(batch, with_layers, contiguous=self._needs_contiguous)
        except RuntimeError as error:
            if self._needs_contiguous or isinstance(error, self.engine.memory_errors):
                raise
            result = self._pass(batch, with_layers, contiguous=True)
            self._needs_contiguous = True
            return result

    def _pass(self, batch: Any, with_layers: bool, *, contiguous: bool) -> Pass:
        from ..engines.torch import Trace
        from .layers import Layers, hooked

        def prepared(tensor: Any) -> Any:
            tensor = tensor.to(self._type) if self._type and tensor.is_floating_point() else tensor
            return tensor.contiguous() if contiguous else tensor

        trace = Trace(shape_ops=())
        result = Pass(None, trace.last_activation)
        layers = Layers(row_count(batch), self.loading.exclude_layers, result)
        with hooked(self.module, layers) if with_layers else nullcontext():
            result.outputs = trace.call(self.call, mapped(prepared, batch))
        return result

    def inspector(self) -> Inspector | None:
        from .inspection import TorchInspector

        def call(batch: Any, enter: Callable[[str], None]) -> Any:
            with ExitStack() as hooks:
                for path, part in self.module.named_modules():
                    name = path or type(part).__name__
                    hooks.enter_context(part.register_forward_pre_hook(lambda *_, n=name: enter(n)))
                return self._pass(batch, False, contiguous=True).outputs

        hidden = ("quantiz", "torch.jit")
        if any(word in type(part).__module__ for part in self.module.modules() for word in hidden):
            return None
        return TorchInspector(call, self.engine, [self._type])

    def call(self, batch: Any) -> Any:
        outputs = call_with(self.module, batch, self.module.forward)
        # Transformers' output objects may hold hidden states and attentions beside their logits.
        is_object = isinstance(outputs, Mapping) and hasattr(outputs, "to_tuple")
        if is_object and list(outputs)[:1] == ["logits"]:
            return {"logits": outputs["logits"]}
        return outputs
