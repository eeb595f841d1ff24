"""Not in the paper. The settings of the authors' released code on 500 MNIST seeds: logits, a step
of 10 on pixels in [0, 1], a fixed rectangle, and no clipping until the image is saved. We leave out
its neuron term. This unchecked search exists only here."""

from typing import Any

import numpy as np

import deepxplore as dx

from .lab import Lab, everything
from .section import Section, rate

TITLE = "How many of the released code's findings survive saving?"
DATASETS = ("mnist",)
WHY = """The code judges pixels far outside [0, 1], and clips them only on saving. What it saves is
another input, on which the models mostly agree, or which is blank."""


def _constrained(kind: str, gradient: dx.Array, rng: np.random.Generator) -> dx.Array:
    if kind == "lighting":
        return np.broadcast_to(gradient.mean(axis=(1, 2, 3), keepdims=True), gradient.shape)
    move = np.zeros_like(gradient)
    if kind == "occlusion":
        move[:, :10, :10] = gradient[:, :10, :10]
        return move
    for own, slope, (top, left) in zip(
        move, gradient, rng.integers(23, size=(len(move), 2)), strict=True
    ):
        patch = np.s_[top : top + 6, left : left + 6]
        own[patch] = -1 * (slope[patch].mean() < 0)
    return move


def measure(lab: Lab, name: str) -> Any:
    models, seeds, numbers = lab.models(name), lab.sample(name, lab.size(500, 50, 10)), {}

    def answers(images: dx.Array) -> dx.Array:
        return np.stack([model.scores(images).argmax(axis=1) for model in models])

    def split(images: dx.Array) -> dx.Array:
        return np.ptp(answers(images), axis=0) > 0

    start = everything(seeds)[~split(everything(seeds))]
    weights = np.eye(10)[answers(start)[0]]
    for kind in ("lighting", "occlusion", "blackout"):
        images, claimed, rng = start.copy(), np.zeros(len(start), bool), np.random.default_rng(0)
        for _ in range(lab.size(50, 50, 5)):
            rows = np.flatnonzero(~claimed)
            terms = [
                m.gradient(images[rows], dx.Objective(s * weights[rows])).gradient
                for m, s in zip(models, (-1, 1, 1), strict=True)
            ]
            gradient = 255 * np.sum(terms, axis=0)
            gradient /= np.sqrt(np.square(gradient).mean(axis=(1, 2, 3), keepdims=True)) + 1e-5
            images[rows] += 255 * 10 * _constrained(kind, gradient, rng)
            claimed[rows] = split(images[rows])
        saved = np.floor(np.clip(images[claimed], 0, 255))
        holds = split(saved)
        visible = holds & ~seeds.space.washed_out(start[claimed], saved)
        numbers[kind] = {
            "seeds": len(start),
            "claimed": len(saved),
            "hold": holds.sum(),
            "visible": visible.sum(),
        }
    return numbers


def show(numbers: Any, section: Section) -> None:
    own = numbers["mnist"]
    ours = "; ".join(f"{kind} {rate(n['visible'], n['claimed'])}" for kind, n in own.items())
    checks = [n["visible"] >= 0.9 * n["claimed"] for n in own.values()]
    section.claim(
        "Ours: the released settings' findings are usable once saved", "implied: all", ours, checks
    )
    section.table(
        ["Constraint", "Seeds", "Claimed", "Still disagree once saved", "And not washed out"],
        [[kind, *n.values()] for kind, n in own.items()],
    )
