"""Steering in bfloat16, forced on whatever the processor."""

import numpy as np
import torch

import deepxplore as dx
from deepxplore.models import runner
from deepxplore.models.adapters.engines.torch import Torch


def test_findings_that_bfloat16_steered_to_hold_in_float32(monkeypatch):
    monkeypatch.setattr(runner, "_COSTLY_VALUES", 0)
    monkeypatch.setattr(Torch, "has_bfloat16", True)
    torch.manual_seed(0)
    layers = lambda: (torch.nn.Linear(12, 64), torch.nn.Linear(64, 3))  # noqa: E731
    modules, types = [torch.nn.Sequential(*layers()).eval() for _ in range(2)], set()
    modules[1].load_state_dict(
        {k: v + 0.01 * torch.randn_like(v) for k, v in modules[0].state_dict().items()}
    )
    modules[0].register_forward_hook(lambda module, inputs, output: types.add(output.dtype))
    rows = np.random.default_rng(0).normal(size=(64, 12)).astype(np.float32)
    run = dx.explore(modules, rows, output="logits", batch_size=8, report=False)
    assert torch.bfloat16 in types and run.counts["found"] > 20
    first, second = (one(torch.tensor(run.inputs(), dtype=torch.float32)) for one in modules)
    assert (first.argmax(1) != second.argmax(1)).all()
