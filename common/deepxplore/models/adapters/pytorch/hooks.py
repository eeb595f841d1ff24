"""Reads the output of every innermost module during one call."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn

from ..base import Pass, named_tensors, unused

_LAST = (nn.Linear, nn.LayerNorm, nn.Embedding, nn.MultiheadAttention, nn.RNNBase)
_FIRST = ("Conv", "BatchNorm", "InstanceNorm", "GroupNorm", "Pool", "2d")


def _reason_to_skip(module: nn.Module, arguments: Any, output: Any, rows: int) -> str | None:
    if not torch.is_tensor(output):
        return "its output is not a tensor"
    if not output.is_floating_point():
        return f"its output is {str(output.dtype).removeprefix('torch.')}, not a real number"
    if output.shape[:1] != (rows,):
        return "its output has no fixed shape per input"
    shares = any(torch.is_tensor(own) and own.data_ptr() == output.data_ptr() for own in arguments)
    changes = getattr(module, "inplace", False) and "Dropout" not in type(module).__name__
    if (shares and not changes) or isinstance(module, nn.Flatten | nn.Unflatten):
        return "it only passes on or reshapes values"
    return None


@contextmanager
def hooked(root: nn.Module, rows: int, exclude: Collection[str], into: Pass) -> Iterator[None]:
    """Fill in the layers of a pass. A module counts if none inside it was called."""
    layouts: dict[torch.Size, bool] = {}
    convolutions: list[str] = []
    called: list[str] = []

    def channels_first(module: nn.Module, output: Any) -> bool:
        """PyTorch does not say, so activations follow the last layer that gave their shape."""
        first = any(word in type(module).__name__ for word in _FIRST)
        if first or isinstance(module, _LAST):
            layouts[output.shape] = first
        return layouts.get(output.shape, output.ndim > 3)

    def record(path: str, module: nn.Module, arguments: Any, result: Any) -> None:
        inner = bool(called) and (not path or called[-1].startswith(f"{path}."))
        called.append(path)
        if inner:
            return
        path, output = (
            path or type(module).__name__,
            next(iter(named_tensors(result).values()), None),
        )
        if reason := _reason_to_skip(module, arguments, output, rows) or (
            path in exclude and "it was excluded"
        ):
            into.skipped[path] = reason
            return
        assert output is not None
        if output.ndim > 2 and channels_first(module, output):
            output = output.movedim(1, -1)
        # A copy, since the next step may work in place.
        into.layers[name := unused(path, into.layers)] = output.clone()
        if hasattr(module, "out_channels") and hasattr(module, "kernel_size"):
            convolutions.append(name)

    into.convolutions = convolutions
    with ExitStack() as stack:
        for path, module in root.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):  # Those take no hooks.
                stack.enter_context(module.register_forward_hook(partial(record, path)))
        yield
