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

from .common import Row, Setup, print_phases, scratch_run, share_found

EPSILON, BATCH = 2, 8


def _scores(models: list[dx.Model], inputs: dx.Array) -> dx.Array:
    return np.stack([model.scores(inputs) for model in models])


def _foolbox(models: list[dx.Model], module: Any, seeds: dx.Array, steps: int) -> Row:
    config = module.pretrained_cfg
    scaling = {key: [255 * own for own in config[key]] for key in ("mean", "std")} | {"axis": -3}
    target = foolbox.PyTorchModel(module, (0, 255), "cpu", scaling)
    attack = foolbox.attacks.LinfPGD(
        abs_stepsize=EPSILON * min(1, 2 / steps), steps=steps, random_start=False
    )
    oracle, began = dx.Labels(), time.perf_counter()
    scores = _scores(models, seeds)
    agreed = oracle.margin(scores) <= oracle.safety
    seeds, labels = seeds[agreed], torch.from_numpy(scores[0, agreed].argmax(axis=1))
    batches = zip(
        torch.from_numpy(seeds).permute(0, 3, 1, 2).split(BATCH), labels.split(BATCH), strict=True
    )
    attacked = torch.cat([attack.run(target, *own, epsilon=EPSILON) for own in batches])
    found = np.rint(attacked.permute(0, 2, 3, 1).numpy())
    passed = oracle.margin(_scores(models, found)) > oracle.safety
    with tempfile.TemporaryDirectory() as folder:
        for number, image in enumerate([*seeds[passed], *found[passed]]):
            Image.fromarray(image.astype(np.uint8)).save(
                Path(folder, f"{number}.png"), compress_level=3
            )
    return {
        "found %": 100 * passed.mean(),
        "findings/s": passed.sum() / (time.perf_counter() - began),
    }


def _guided(models: list[dx.Model], seeds: dx.Array, *, shown: bool = False) -> Row:
    options = {"constraint": dx.Linf(epsilon=EPSILON), "shrink": False, "criterion": None}
    with scratch_run(models, seeds, **options) as result:
        if shown:
            print_phases(result.info)
        rate = result.counts["found"] / result.info["seconds"]["search"]
        return {"found %": share_found(result), "findings/s": rate}


def run(setup: Setup) -> list[Row]:
    names = ("resnet18.a1_in1k", "resnet50.a1_in1k")
    modules = [
        timm.create_model(name, pretrained=True).eval().requires_grad_(False) for name in names
    ]
    modules = [module.to(memory_format=torch.channels_last) for module in modules]
    models = [dx.load_model(module, preprocess="torch", output="logits") for module in modules]
    photographs = setup.photographs(models[0], setup.size(64))
    seeds = photographs.load(range(len(photographs)))
    _guided(models, seeds[:4]), _foolbox(models, modules[0], seeds[:4], 1)  # They warm up.

    sweep = {steps: _foolbox(models, modules[0], seeds, steps) for steps in (1, 3, 10)}
    best = max(sweep, key=lambda steps: sweep[steps]["found %"])
    ours, theirs = [], []
    for turn in range(setup.repeats):
        ours.append(_guided(models, seeds, shown=not turn))
        theirs.append(_foolbox(models, modules[0], seeds, best))
    results = {f"Foolbox PGD on ResNet-18, {steps} steps": [row] for steps, row in sweep.items()}
    results |= {f"Foolbox PGD on ResNet-18, {best} steps": theirs, "guided": ours}
    return [
        {"search": name} | {key: [float(row[key]) for row in rows] for key in rows[0]}
        for name, rows in results.items()
    ]
