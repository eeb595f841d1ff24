"""Trains a copy of a PyTorch classifier further."""

from collections.abc import Callable
from typing import Any

import torch

from ....core.arrays import Array
from ..base import named_tensors
from .module import PyTorch

_BATCH = 32


def fit(
    adapter: PyTorch,
    scores: Callable[[dict[str, Any]], Any],
    data: tuple[Array, Array],
    epochs: int,
    learning_rate: float,
    seed: int,
    on_epoch: Callable[[], object],
) -> None:
    """`scores` makes logits of the module's outputs. The caller's random state is kept."""
    module, engine = adapter.source, adapter.engine
    optimiser = torch.optim.Adam(module.parameters(), learning_rate)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        for _ in range(epochs):
            module.train().requires_grad_(True)
            for rows in torch.randperm(len(data[0])).tensor_split(-(-len(data[0]) // _BATCH)):
                inputs, labels = (engine.tensor(part[rows.numpy()]) for part in data)
                logits = scores(named_tensors(adapter.call(module, inputs.contiguous())))
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(logits, labels.long()).backward()  # type: ignore[no-untyped-call, unused-ignore]
                optimiser.step()
            module.eval().requires_grad_(False)
            on_epoch()
