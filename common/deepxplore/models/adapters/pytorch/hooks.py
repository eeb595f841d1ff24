"""Reads the output of every innermost module during one call."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn

from ..base import Pass, named_tensors
from .layers import Layers


def _passes_on(module: nn.Module, arguments: Any, output: Any) -> bool:
    shares = torch.is_tensor(output) and any(
        torch.is_tensor(own) and own.data_ptr() == output.data_ptr() for own in arguments
    )
    changes = getattr(module, "inplace", False) and "Dropout" not in type(module).__name__
    return (shares and not changes) or isinstance(module, nn.Flatten | nn.Unflatten)


@contextmanager
def hooked(root: nn.Module, rows: int, exclude: Collection[str], into: Pass) -> Iterator[None]:
    """Fill in the layers of a pass. A module counts if none inside it was called."""
    layers = Layers(rows, exclude, into)
    called: list[str] = []

    def record(path: str, module: nn.Module, arguments: Any, result: Any) -> None:
        inner = bool(called) and (not path or called[-1].startswith(f"{path}."))
        called.append(path)
        if inner:
            return
        output = next(iter(named_tensors(result).values()), None)
        layers.add(
            path or type(module).__name__,
            " ".join(own.__name__ for own in type(module).__mro__),
            output,
            passes_on=_passes_on(module, arguments, output),
            convolves=hasattr(module, "out_channels") and hasattr(module, "kernel_size"),
        )

    with ExitStack() as stack:
        for path, module in root.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):  # Those take no hooks.
                stack.enter_context(module.register_forward_hook(partial(record, path)))
        yield
