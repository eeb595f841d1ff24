"""Guided search beside Foolbox's PGD on ResNet-18 against ResNet-50 in PyTorch, at L∞ 2.

As in `peers`, all are timed warm, from the seeds in memory to verified findings saved as PNG.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import foolbox
import numpy as np
import timm
import torch
from PIL import Image

import deepxplore as dx

from .common import Row, Setup, scratch_run, share_found

EPSILON, BATCH = 2, 8


def _foolbox(models: list[dx.Model], module: Any, seeds: dx.Array, steps: int) -> Row:
    config = module.pretrained_cfg
    scaling = {key: [255 * own for own in config[key]] for key in ("mean", "std")} | {"axis": -3}
    target = foolbox.PyTorchModel(module, (0, 255), "cpu", scaling)
    attack = foolbox.attacks.LinfPGD(
        abs_stepsize=EPSILON * min(1, 2 / steps), steps=steps, random_start=False
    )
    oracle, began = dx.Labels(), time.perf_counter()
    scores = np.stack([model.scores(seeds) for model in models])
    agreed = oracle.margin(scores) <= oracle.safety
    seeds, labels = seeds[agreed], torch.from_numpy(scores[0, agreed].argmax(axis=1))
    batches = zip(
        torch.from_numpy(seeds).permute(0, 3, 1, 2).split(BATCH), labels.split(BATCH), strict=True
    )
    attacked = torch.cat([attack.run(target, *own, epsilon=EPSILON) for own in batches])
    found = np.rint(attacked.permute(0, 2, 3, 1).numpy())
    passed = oracle.margin(np.stack([model.scores(found) for model in models])) > oracle.safety
    with tempfile.TemporaryDirectory() as folder:
        for number, image in enumerate([*seeds[passed], *found[passed]]):
            Image.fromarray(image.astype(np.uint8)).save(
                Path(folder, f"{number}.png"), compress_level=3
            )
    return {
        "found %": 100 * passed.mean(),
        "findings/s": passed.sum() / (time.perf_counter() - began),
    }


def run(setup: Setup) -> list[Row]:
    names = ("resnet18.a1_in1k", "resnet50.a1_in1k")
    modules = [
        timm.create_model(name, pretrained=True).eval().requires_grad_(False) for name in names
    ]
    modules = [own.to(memory_format=torch.channels_last) for own in modules]
    models = [dx.load_model(own, preprocess="torch", output="logits") for own in modules]
    photographs = setup.photographs(models[0], setup.size(64))
    seeds = photographs.load(range(len(photographs)))
    options = {"constraint": dx.Linf(epsilon=EPSILON), "shrink": False, "criterion": None}
    for count in (4, len(seeds)):  # The first warms up.
        with scratch_run(models, seeds[:count], **options) as result:
            rate = result.counts["found"] / result.info["seconds"]["search"]
            rows: list[Row] = [
                {"search": "guided", "found %": share_found(result), "findings/s": rate}
            ]
    for steps in (1, 3, 10):
        rows.append(
            {"search": f"Foolbox PGD on ResNet-18, {steps} steps"}
            | _foolbox(models, modules[0], seeds, steps)
        )
    return rows
