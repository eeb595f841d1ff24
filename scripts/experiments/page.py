"""results/README.md, drawn from the raw numbers alone."""

import json
from pathlib import Path

from . import EXPERIMENTS
from .section import RULE, Section, table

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
        claims += section.claims
        sections += [
            f"## {experiment.TITLE}",
            " ".join(experiment.__doc__.split()),
            *section.blocks,
        ]
        for part in parts.values():
            machine, seconds = part["machine"], seconds + part["seconds"]
            machines.add(
                f"{machine['cores']} cores of {machine['processor']}, TensorFlow "
                f"{part['versions']['tensorflow']}, {part['size']} sizes, "
                f"weights: {part['weights']}"
            )
    blocks = [_OPENING, table(["Claim", "Published", "Ours", "Verdict"], claims)]
    if missing:
        blocks.append(f"**Not run yet:** {'; '.join(missing)}.")
    blocks += [RULE, f"Measured in {seconds / 60:.0f} minutes on {'; '.join(sorted(machines))}."]
    return "\n\n".join([*blocks, *sections]) + "\n"


def write_page(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "README.md").write_text(render(folder, draw=True), "utf-8")
    return folder / "README.md"
