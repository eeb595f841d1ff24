"""Draws the pictures in docs/images from real findings. It needs the hub extra."""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from skimage import data

import deepxplore as dx

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"


def draw_findings() -> None:
    """scikit-image ships these photographs, under CC0 or in the public domain."""
    photographs = (data.chelsea(), data.coffee(), data.rocket())
    seeds = np.array([ImageOps.fit(Image.fromarray(own), (235, 235)) for own in photographs])
    figure = Figure((12, 2.55), layout="constrained")
    with tempfile.TemporaryDirectory() as scratch:
        run = dx.explore(["timm:resnet18.a1_in1k"], seeds, constraint="camera", out=scratch)
        units = {own["parameter"]: own["unit"] for own in run.domain["grid"]}
        findings = sorted(run, key=lambda own: own.seed)
        for axes, finding in zip(figure.subplots(1, 6).reshape(3, 2), findings, strict=True):
            amounts = (finding.transform or {}).items()
            change = "\n".join(f"{name}: {amount:.2g} {units[name]}" for name, amount in amounts)
            panels = (
                (finding.seed_file, finding.seed_outputs, "original", "black"),
                (finding.file, finding.outputs, change, "#b81d24"),
            )
            for axis, (file, [answer], caption, colour) in zip(axes, panels, strict=True):
                axis.imshow(run.load(file).astype(np.uint8))
                axis.set_title(run.domain["class_names"][answer].split(",")[0], color=colour)
                axis.set(xlabel=caption, xticks=[], yticks=[])
    figure.savefig(IMAGES / "findings.jpg", dpi=100, pil_kwargs={"quality": 92})


def draw_constraints() -> None:
    mnist = dx.load_dataset("mnist")
    models, digits = mnist.models(), mnist.embedded_seeds(None)
    with tempfile.TemporaryDirectory() as scratch:
        seed = digits.select([2001])
        pictures = {"seed": seed.load([0])[0]}
        for constraint in (dx.Lighting(), dx.Occlusion(), dx.Blackout(), dx.Linf(epsilon=64)):
            run = dx.explore(
                models, seed, constraint=constraint, out=Path(scratch, constraint.name)
            )
            [pictures[constraint.name]] = run.inputs()
    figure = Figure((8, 1.9), layout="constrained")
    for axis, (title, picture) in zip(figure.subplots(1, 5), pictures.items(), strict=True):
        axis.imshow(picture, "gray", vmin=0, vmax=255)
        axis.set_title(title)
        axis.set_axis_off()
    figure.savefig(IMAGES / "constraints.png", dpi=90)


if __name__ == "__main__":
    draw_findings()
    draw_constraints()
