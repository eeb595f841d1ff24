"""Draws the pictures in docs/images from real findings on the embedded digits."""

import shutil
import tempfile
from pathlib import Path

from matplotlib.figure import Figure

import deepxplore as dx

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"


def main() -> None:
    mnist = dx.load_dataset("mnist")
    models, digits = mnist.models(), mnist.embedded_seeds(None)
    with tempfile.TemporaryDirectory() as scratch:
        run = dx.explore(
            models, digits, constraint="occlusion", max_seeds=3, out=Path(scratch, "sheet")
        )
        shutil.copy(run.folder / "contact_sheet.png", IMAGES / "findings.png")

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
    main()
