"""What the library adds to the cost of a PyTorch gradient."""

import copy
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import timm
import torch

import deepxplore as dx

from .common import Row, Setup

NAME = "resnet18.a1_in1k"
BATCH = 8


def _by_hand(module: Any, images: Any, weights: Any) -> Callable[[], Any]:
    module = copy.deepcopy(module).requires_grad_(False).to(memory_format=torch.channels_last)
    mean, deviation = (torch.tensor(module.pretrained_cfg[key]) for key in ("mean", "std"))

    def gradient() -> Any:
        pixels = torch.from_numpy(images).requires_grad_()
        logits = module(((pixels / 255 - mean) / deviation).permute(0, 3, 1, 2))
        return torch.autograd.grad((logits * torch.from_numpy(weights)).sum(), pixels)[0].numpy()

    return gradient


def run(setup: Setup) -> list[Row]:
    random = np.random.default_rng(0)
    module = timm.create_model(NAME, pretrained=True).eval()
    weights = random.normal(size=(BATCH, 1000)).astype(np.float32)

    def images(side: int) -> Any:
        return random.integers(0, 256, (BATCH, side, side, 3)).astype(np.float32)

    ways = {"hand-written loop": _by_hand(module, images(224), weights)}
    for name, model, side in (
        ('module, preprocess="torch"', dx.load_model(module, preprocess="torch"), 224),
        # At the size at which photographs are read for it, so that it crops them itself.
        (f"timm:{NAME}", dx.load_model(f"timm:{NAME}"), 235),
    ):
        model.loaded.adapter.place("cpu")
        ways[name] = partial(model.gradients.of, images(side), dx.Objective(weights))

    # The ways take turns, so that a change in the machine's load meets them all.
    seconds = np.zeros((1 + (1 if setup.quick else 5 * setup.repeats), len(ways), 2))
    for turn in seconds:
        for at, way in enumerate(ways.values()):
            began = np.array([time.perf_counter(), time.process_time()])
            way()
            turn[at] = [time.perf_counter(), time.process_time()] - began
    wall, processor = seconds[1:].T  # The first turn warms up.
    return [
        {
            "way": name,
            "gradients/s": (BATCH / wall[at]).tolist(),
            "% of the loop": (100 * wall[0] / wall[at]).tolist(),
            "% by CPU time": (100 * processor[0] / processor[at]).tolist(),
        }
        for at, name in enumerate(ways)
    ]
