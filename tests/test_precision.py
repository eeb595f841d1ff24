"""Steering in bfloat16. A made-up clock decides what is faster."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import deepxplore as dx
from deepxplore.models import gradients, precision
from deepxplore.models.adapters.engines.torch import Torch


@pytest.mark.parametrize(
    ("has_it", "seconds", "expected"),
    [(True, 5, [0, 0, 1, 1, 1, 1]), (True, 9, [0, 0, 1, 1, 1, 0]), (False, 5, [0] * 6)],
)
def test_it_is_kept_only_where_it_is_clearly_faster(monkeypatch, has_it, seconds, expected):
    clock, choices = [0], []
    monkeypatch.setattr(precision, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    engine = SimpleNamespace(has_bfloat16=has_it, in_bfloat16=nullcontext)
    chooser = precision.Precision("model")
    for _ in expected:
        with chooser.chosen(engine, 8) as rough:
            choices.append(rough)
            clock[0] += seconds if rough else 10
    assert choices == expected


def test_findings_that_bfloat16_steered_to_hold_in_float32(monkeypatch):
    monkeypatch.setattr(gradients, "_LEAST_VALUES_FOR_BFLOAT16", 0)
    monkeypatch.setattr(precision, "_SECONDS_BEFORE_TRIAL", 0)
    monkeypatch.setattr(precision, "_LEAST_GAIN", 0)
    monkeypatch.setattr(Torch, "has_bfloat16", True)
    torch.manual_seed(0)
    modules, types = [torch.nn.Linear(12, 3).eval() for _ in range(2)], set()
    modules[1].load_state_dict(
        {k: v + 0.02 * torch.randn_like(v) for k, v in modules[0].state_dict().items()}
    )
    modules[0].register_forward_hook(lambda module, inputs, output: types.add(output.dtype))
    rows = np.random.default_rng(0).normal(size=(64, 12)).astype(np.float32)
    run = dx.explore(modules, rows, output="logits", batch_size=8, report=False)
    assert torch.bfloat16 in types and run.counts["found"] > 30
    first, second = (own(torch.tensor(run.inputs(), dtype=torch.float32)) for own in modules)
    assert (first.argmax(1) != second.argmax(1)).all()
