"""Collects the outputs of the innermost modules, with their channels last."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn

from ..activations import reason_to_skip
from ..base import Pass, named_tensors, unused

_FIRST = ("Conv", "BatchNorm", "InstanceNorm", "GroupNorm", "Pool", "2d")
_LAST = ("Linear", "LayerNorm", "Embedding", "MultiheadAttention", "RNN", "LSTM", "GRU")


class Tap(NamedTuple):
    """One call of a module. `kind` holds the name of its class, and perhaps those of its bases."""

    path: str
    kind: str
    passes_on: bool
    convolves: bool


class Layers:
    """Fills in the layers of one pass over `rows` inputs, with what `reduce` makes of each."""

    def __init__(
        self,
        rows: int,
        exclude: Collection[str],
        into: Pass,
        reduce: Callable[[Any], Any] = lambda output: output,
    ) -> None:
        self._rows, self._exclude, self._into, self._reduce = rows, exclude, into, reduce
        self._layouts: dict[torch.Size, bool] = {}
        self._convolutions: list[str] = []
        into.convolutions = self._convolutions

    def add(self, tap: Tap, output: Any) -> None:
        reason = reason_to_skip(output, self._rows)
        if not reason and tap.passes_on:
            reason = "it only passes on or reshapes values"
        if reason or tap.path in self._exclude:
            self._into.skipped[tap.path] = reason or "it was excluded"
            return
        if output.ndim > 2 and self._channels_first(tap.kind, output):
            output = output.movedim(1, -1)
        # A copy, since the next step may work in place.
        kept = self._reduce(output).clone()
        self._into.layers[name := unused(tap.path, self._into.layers)] = kept
        if tap.convolves:
            self._convolutions.append(name)

    def _channels_first(self, kind: str, output: Any) -> bool:
        """PyTorch does not say, so activations follow the last layer that gave their shape."""
        first = any(word in kind for word in _FIRST)
        if "LayerNorm" in kind and "2d" not in kind:  # ConvNeXt uses one class for both layouts.
            self._layouts.setdefault(output.shape, False)
        elif first or any(word in kind for word in _LAST):
            self._layouts[output.shape] = first
        return self._layouts.get(output.shape, output.ndim > 3)


def _passes_on(module: nn.Module, arguments: Any, output: Any) -> bool:
    shares = torch.is_tensor(output) and any(
        torch.is_tensor(given) and given.data_ptr() == output.data_ptr() for given in arguments
    )
    changes = getattr(module, "inplace", False) and "Dropout" not in type(module).__name__
    return (shares and not changes) or isinstance(module, nn.Flatten | nn.Unflatten)


def activation_modules(root: nn.Module) -> list[tuple[str, nn.Module]]:
    """By path, without the modules that compute a weight, as those of `weight_norm` do."""
    return [pair for pair in root.named_modules() if "parametrizations" not in pair[0].split(".")]


@contextmanager
def hooked(root: nn.Module, layers: Layers) -> Iterator[None]:
    """Add each called module to `layers`, unless one inside it was called."""
    called: list[str] = []

    def record(path: str, module: nn.Module, arguments: Any, result: Any) -> None:
        if arguments and all(isinstance(given, nn.Parameter) for given in arguments):
            return
        inner = bool(called) and (not path or called[-1].startswith(f"{path}."))
        called.append(path)
        if inner:
            return
        output = next(iter(named_tensors(result).values()), None)
        kind = " ".join(base.__name__ for base in type(module).__mro__)
        passes_on = _passes_on(module, arguments, output)
        convolves = hasattr(module, "out_channels") and hasattr(module, "kernel_size")
        layers.add(Tap(path or type(module).__name__, kind, passes_on, convolves), output)

    with ExitStack() as stack:
        for path, module in activation_modules(root):
            if not isinstance(module, torch.jit.ScriptModule):  # Those take no hooks.
                stack.enter_context(module.register_forward_hook(partial(record, path)))
        yield
