"""The first findings of the paper's method under each image constraint, with each model's
answer. Steering is in radians. ImageNet's pictures are other people's, so its
findings are listed but not drawn."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

import deepxplore as dx

from .lab import Lab
from .section import NAMES, Section, by_model
from .shared import UNTIL_FIRST_FINDING, main_run
from .verdicts import met

TITLE = "Figure 8: a gallery"
DATASETS = ("mnist", "driving", "imagenet")


def _encode(seed: dx.Array, found: dx.Array) -> str:
    buffer = io.BytesIO()
    Image.fromarray(np.hstack([seed, found]).astype(np.uint8).squeeze()).save(buffer, "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


def measure(lab: Lab, name: str) -> Any:
    defaults, large, numbers = dx.load_dataset(name).defaults, name == "imagenet", {}
    runs = {"lighting": main_run(lab, name, 0)}
    for constraint in (dx.Occlusion(defaults.window), dx.Blackout(defaults.patch)):
        count = 8 if lab.cut_down(name) else lab.size(50, 20, 4)
        runs[constraint.name] = lab.search(
            name, constraint.name, count, constraint=constraint, **UNTIL_FIRST_FINDING
        )
    classes = lab.models(name)[0].class_names
    for label, run in runs.items():
        shown = run.findings[:1]
        numbers[label] = [
            {
                "answers": [
                    [classes[a] if classes else round(a, 2) for a in own]
                    for own in (f.seed_outputs, f.outputs)
                ],
                "png": None if large else _encode(seed, found),
            }
            for f, seed, found in zip(shown, run.seeds(shown), run.inputs(shown), strict=True)
        ]
    return numbers


def _answers(name: str, example: Any) -> list[str]:
    pairs = [*zip(*example["answers"], strict=True)]
    return [f"{model}: {old} → {new}" for _, model, (old, new) in by_model(name, pairs)]


def show(numbers: Any, section: Section) -> None:
    cells = [(name, label, found) for name, own in numbers.items() for label, found in own.items()]
    checks = [bool(found) for _, _, found in cells]
    section.claim(
        "Each image constraint gives differences",
        "9 of 9",
        f"{sum(checks)} of {len(checks)}",
        [*map(met, checks)],
    )
    examples = [(name, label, own) for name, label, found in cells for own in found]
    drawn = [example for example in examples if example[2]["png"]]
    with section.figure("figure8", "Seeds and findings", 3, max(1, -(-len(drawn) // 3))) as axes:
        for axis in axes:
            axis.set_axis_off()
        for axis, (name, label, own) in zip(axes, drawn, strict=False):
            axis.imshow(
                Image.open(io.BytesIO(base64.b64decode(own["png"]))), "gray", vmin=0, vmax=255
            )
            lines = [f"{NAMES[name]}, {label}", *_answers(name, own)]
            axis.set_title("\n".join(lines), fontsize=9)
    rows = [
        [NAMES[name], label, "; ".join(_answers(name, own))]
        for name, label, own in examples
        if not own["png"]
    ]
    if rows:
        section.table(["Data set", "Constraint", "Answers, from the seed to the finding"], rows)
    section.text(
        "The digits are from MNIST (LeCun and Cortes, CC BY-SA 3.0), "
        "and the roads from Udacity (MIT)."
    )
