"""PyTorch modules. The user's module is never changed, nor moved to another device."""

import copy
import hashlib
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ....core.devices import Device
from ....core.errors import InputError
from ..base import Adapter, Loading, Pass, call_with, named_tensors
from ..inspection import Inspector
from ..nested import mapped, row_count


def _is_training(module: Any) -> bool:
    """Quantisation makes layers in training mode, which means nothing to them without dropout."""
    only_holds_others = type(module).__name__ in ("Module", "ModuleList")
    is_modeless = ".quantized." in type(module).__module__ or only_holds_others
    if is_modeless and not getattr(module, "dropout", 0):
        return False
    return bool(getattr(module, "training", False))


def _is_compiled(module: Any) -> bool:
    calls = (getattr(module, name, None) for name in ("forward", "_compiled_call_impl"))
    return any(hasattr(call, "_torchdynamo_orig_callable") for call in calls)


def _uncompiled(module: Any) -> Any:
    return getattr(module, "_orig_mod", module)


def _copy_to(module: Any, device: Any) -> Any:
    # The older weight_norm keeps a computed weight, which cannot be copied with its history.
    values = (value for part in module.modules() for value in vars(part).values())
    computed = {id(x): x.detach() for x in values if getattr(x, "grad_fn", None) is not None}
    return copy.deepcopy(module, computed).to(device)


class PyTorch(Adapter):
    channels_first = True

    def __init__(self, source: Any, loading: Loading) -> None:
        from ..engines.torch import Torch

        super().__init__(source, loading)
        if any(map(_is_training, source.modules())):
            raise InputError(
                f"Model {self.name} is in training mode. Load its weights, then call eval()."
            )
        self.engine: Torch = Torch()
        tensors = [*chain(source.parameters(), source.buffers())]
        self._type = next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), None)
        self._home = tensors[0].device if tensors else None
        self.dtype = np.float64 if str(self._type) == "torch.float64" else np.float32
        self._quantised = any("quantiz" in type(module).__module__ for module in source.modules())
        self._compiled = any(map(_is_compiled, source.modules()))
        scripted = {getattr(module, "original_name", "") for module in source.modules()}
        self._has_scripted_rnn = bool(scripted & {"RNN", "LSTM", "GRU"})
        is_reduced = self._quantised or any(hasattr(tensor, "qdata") for tensor in tensors)
        self.batch_independent = "16" not in str(self._type) and not is_reduced
        self._needs_contiguous = False
        self._copies: dict[Any, Any] = {}
        self.place("auto")

    @staticmethod
    def recognises(source: Any) -> bool:
        return "torch" in sys.modules and isinstance(source, sys.modules["torch"].nn.Module)

    def place(self, device: str | Device) -> None:
        super().place("cpu" if self._quantised else device)
        self._copies.clear()

    @property
    def module(self) -> Any:
        """On the engine's device. It is copied there on first use, when that choice is final."""
        there = self.engine.torch_device
        if self._home in (None, there):
            return self.source
        if there not in self._copies:
            self._copies[there] = _copy_to(self.source, there)
        return self._copies[there]

    @property
    def trainable(self) -> bool:
        is_plain = isinstance(self.source, sys.modules["torch"].nn.Module) and not self._quantised
        return is_plain and str(self._type) == "torch.float32" and not hasattr(self.source, "graph")

    def with_copy(self) -> "PyTorch":
        """This adapter with a module that may be changed."""
        other = copy.copy(self)
        other.source = _copy_to(_uncompiled(self.source), self.engine.torch_device)
        other._home, other._copies, other._compiled = self.engine.torch_device, {}, False
        vars(other)["fingerprint"] = partial(PyTorch.fingerprint, other)  # No file holds it.
        return other

    def fingerprint(self) -> str:
        """Of the weights, and of the layers as they describe themselves."""
        import torch

        from ..engines.torch import to_numpy
        from .quantised import packed_weights

        digest = hashlib.sha256(str(self.source).partition(" at 0x")[0].encode())
        state = self.source.state_dict()
        for path, part in self.source.named_modules():
            if hasattr(part, "get_weight"):  # A quantised recurrent layer's state is opaque.
                state[path] = tuple(packed_weights(part).values())
        for name, value in state.items():
            for tensor in filter(torch.is_tensor, value if isinstance(value, tuple) else [value]):
                is_reduced = tensor.is_quantized or hasattr(tensor, "qdata")
                array = to_numpy(tensor.dequantize() if is_reduced else tensor)
                digest.update(f"{name}{array.shape}".encode())
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def recipe(self) -> Callable[[], Adapter]:
        return partial(type(self), self.source, self.loading)

    def run(self, batch: Any) -> Pass:
        return self._run(batch, None)

    def run_with_layers(self, batch: Any) -> Pass:
        return self._run(batch, lambda output: output)

    def run_reduced(self, batch: Any, reduce: Callable[[Any], Any]) -> Pass:
        """While the output is still in the processor's cache."""
        return self._run(batch, reduce)

    def _run(self, batch: Any, reduce: Any) -> Pass:
        """Images keep their channels last in memory, which is faster, unless the module objects."""
        run = partial(self._pass, self.module, batch, reduce, compiled=self._compiled)
        try:
            return run(contiguous=self._needs_contiguous)
        except RuntimeError as error:
            if self._needs_contiguous or isinstance(error, self.engine.memory_errors):
                raise
            result = run(contiguous=True)
            self._needs_contiguous = True
            return result

    def _pass(
        self, module: Any, batch: Any, reduce: Any, *, contiguous: bool, compiled: bool
    ) -> Pass:
        """Compiled code hides its layers, so it runs apart, and only gives the outputs to judge."""
        import torch

        from ..engines.torch import Trace, without_cudnn
        from .layers import Layers, hooked

        def prepared(tensor: Any) -> Any:
            tensor = tensor.to(self._type) if self._type and tensor.is_floating_point() else tensor
            return tensor.contiguous() if contiguous else tensor

        trace, plain = Trace(shape_ops=()), _uncompiled(module)
        result, batch = Pass(None, trace.last_activation), mapped(prepared, batch)
        judges = compiled and not torch.is_grad_enabled()
        outputs = self.call(module, mapped(torch.clone, batch)) if judges else None
        with ExitStack() as stack:
            if reduce:
                layers = Layers(row_count(batch), self.loading.exclude_layers, result, reduce)
                stack.enter_context(hooked(plain, layers))
            if "torch._dynamo" in sys.modules:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            if self._quantised:  # Its integer layers would drop their share of a gradient.
                stack.enter_context(torch.no_grad())
            if self._has_scripted_rnn and torch.is_grad_enabled():
                stack.enter_context(without_cudnn())
            result.outputs = trace.call(partial(self.call, plain), batch)
        if compiled:  # The eager logits must not stand in for what the compiled code gives.
            eager, result.outputs = result.outputs, outputs if judges else result.outputs
            pairs = zip(*(named_tensors(x).values() for x in (result.outputs, eager)), strict=True)
            kinds = {id(output): trace.last_activation(twin)[0] for output, twin in pairs}
            result.last_activation = lambda output: (kinds[id(output)], None)
        return result

    def inspector(self) -> Inspector | None:
        if any("torch.jit" in type(part).__module__ for part in self.source.modules()):
            return None
        return self._inspector(_uncompiled(self.module))

    def _inspector(self, module: Any) -> Inspector:
        from .inspection import TorchInspector
        from .layers import activation_modules
        from .quantised import is_dynamic, jittered, precisions

        def call(batch: Any, enter: Callable[[str], None]) -> Any:
            with ExitStack() as hooks:
                for path, part in activation_modules(module):
                    name = path or type(part).__name__
                    hooks.enter_context(part.register_forward_pre_hook(lambda *_, n=name: enter(n)))
                return self._pass(module, batch, None, contiguous=True, compiled=False).outputs

        reduced = precisions(module)
        inspector = TorchInspector(
            call,
            self.engine,
            [self._type, *reduced],
            [*module.parameters(), *module.buffers()],
            twin=(lambda rng: self._inspector(jittered(module, rng))) if reduced else None,
        )
        inspector.dynamic = is_dynamic(module)
        return inspector

    def call(self, module: Any, batch: Any) -> Any:
        outputs = call_with(module, batch, _uncompiled(module).forward)
        # Transformers' output objects may hold hidden states and attentions beside their logits.
        is_object = isinstance(outputs, Mapping) and hasattr(outputs, "to_tuple")
        if is_object and list(outputs)[:1] == ["logits"]:
            return {"logits": outputs["logits"]}
        return outputs
