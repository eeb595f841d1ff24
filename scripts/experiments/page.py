"""results/README.md, drawn from the raw numbers alone."""

import json
import re
from pathlib import Path

from . import EXPERIMENTS
from .section import RULE, Section, table

_FAILED = ("**partly", "**not reproduced")
_BACKENDS = {"tensorflow": "TensorFlow", "torch": "PyTorch", "jax": "JAX"}
_OPENING = """\
# The papers' claims, beside our measurements

`python scripts/reproduce.py` generates this page from the JSON files beside it; do not edit it.
Published figures are from DeepXplore (Pei et al., SOSP 2017), DeepGauge (Ma et al., ASE 2018) and
MaXplore (Te Wei Lee). Unlike theirs, every input counted here is valid and holds once saved.
Unless a section says otherwise, searches use Table 2's settings, lighting for images, and 50
iterations."""


def render(folder: Path, *, draw: bool = False) -> str:
    claims, sections, missing, machines, seconds = [], [], [], set(), 0.0
    for name, experiment in EXPERIMENTS.items():
        path = folder / f"{name}.json"
        parts = json.loads(path.read_text()) if path.exists() else {}
        if absent := [dataset for dataset in experiment.DATASETS if dataset not in parts]:
            missing.append(f"`{name}` ({', '.join(absent)})")
        if not parts:
            continue
        section = Section(folder if draw else None)
        experiment.show(
            {d: parts[d]["numbers"] for d in experiment.DATASETS if d in parts}, section
        )
        # The explanations were written about our own run.
        ours = all((part["size"], part["weights"]) == ("full", "ours") for part in parts.values())
        failed = [claim for claim in section.claims if claim[3].startswith(_FAILED)]
        if ours and failed and hasattr(experiment, "WHY"):
            section.text(f"**Why.** {' '.join(experiment.WHY.split())}")
            anchor = re.sub(r"[^\w -]", "", experiment.TITLE.lower()).replace(" ", "-")
            for claim in failed:
                claim[3] += f" [why](#{anchor})"
        claims += section.claims
        sections += [
            f"## {experiment.TITLE}",
            " ".join(experiment.__doc__.split()),
            *section.blocks,
        ]
        for part in parts.values():
            machine, seconds = part["machine"], seconds + part["seconds"]
            [backend] = _BACKENDS.keys() & part["versions"].keys()
            machines.add(
                f"{machine['cores']} cores of {machine['processor']}, {_BACKENDS[backend]} "
                f"{part['versions'][backend]}, {part['size']} sizes, "
                f"weights: {part['weights']}"
            )
    blocks = [_OPENING, table(["Claim", "Published", "Ours", "Verdict"], claims)]
    if (folder / "authors-weights").is_dir():
        blocks.append(
            "These are our own models. [A second page](authors-weights/README.md) repeats the main "
            "MNIST and PDF experiments with the authors' weights."
        )
    if any("paper sizes" in machine for machine in machines):
        blocks.append("ImageNet has the others' sizes here, whatever a section says.")
    if missing:
        blocks.append(f"**Not measured here:** {'; '.join(missing)}.")
    blocks += [RULE, f"Measured in {seconds / 60:.0f} minutes on {'; '.join(sorted(machines))}."]
    return "\n\n".join([*blocks, *sections]) + "\n"


def write_page(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "README.md").write_text(render(folder, draw=True), "utf-8")
    return folder / "README.md"
