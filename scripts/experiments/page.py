"""results/README.md, drawn from the raw numbers alone."""

import json
import re
from pathlib import Path
from typing import Any

from deepxplore.core.text import plural

from . import EXPERIMENTS, opening
from .section import RULE, Row, Section, table

_BACKENDS = {"tensorflow": "TensorFlow", "torch": "PyTorch", "jax": "JAX"}
_METHOD = """\
`python scripts/reproduce.py` generates this page from the JSON files beside it; do not edit it.
Published figures are from DeepXplore (Pei et al., SOSP 2017), DeepGauge (Ma et al., ASE 2018),
MaXplore (Te Wei Lee), DeepConcolic (Sun et al., ASE 2018) and ADF (Zhang et al., ICSE 2020).
Unless a section says otherwise, searches use Table 2's settings, lighting for images, and 50
iterations."""


def _shown(experiment: Any, parts: Any, key: str, folder: Path | None) -> Section:
    section = Section(folder, "-released" * (key == "released"))
    if numbers := {d: parts[d][key] for d in experiment.DATASETS if key in parts.get(d, ())}:
        experiment.show(numbers, section)
    return section


def _machine(part: Any) -> str:
    machine, [backend] = part["machine"], _BACKENDS.keys() & part["versions"].keys()
    return (
        f"{plural(machine['cores'], 'core')} of {machine['processor']}, {_BACKENDS[backend]} "
        f"{part['versions'][backend]}, {part['size']} sizes"
    )


def render(folder: Path, *, draw: bool = False) -> str:
    rows, questions, sections, missing, every = [], [], [], [], {}
    for name, experiment in EXPERIMENTS.items():
        path = folder / f"{name}.json"
        parts = every[name] = json.loads(path.read_text()) if path.exists() else {}
        if absent := [dataset for dataset in experiment.DATASETS if dataset not in parts]:
            missing.append(f"`{name}` ({', '.join(absent)})")
        if not parts:
            continue
        valid, released = (
            _shown(experiment, parts, key, folder if draw else None)
            for key in ("numbers", "released")
        )
        anchor = re.sub(r"[^\w -]", "", experiment.TITLE.lower()).replace(" ", "-")
        by_claim = {own.claim: own for own in released.claims}
        rows += [Row(own, by_claim.get(own.claim), anchor) for own in valid.claims]
        questions += valid.answers
        blocks = valid.blocks
        if released.blocks:
            blocks = [
                "### Valid inputs only",
                *blocks,
                "### Under the authors' protocol",
                *released.blocks,
            ]
        # The explanations were written about the committed run.
        if hasattr(experiment, "WHY") and all(part["size"] == "full" for part in parts.values()):
            blocks = [f"**What we see.** {' '.join(experiment.WHY.split())}", *blocks]
        sections += [f"## {experiment.TITLE}", " ".join(experiment.__doc__.split()), *blocks]

    measured = [part for parts in every.values() for part in parts.values()]
    authors = sorted(
        {d for parts in every.values() for d in parts if parts[d]["weights"] != "ours"}
    )
    blocks = [
        *opening.blocks(rows, every["table2"], folder if draw else None),
        "## Every claim",
        _METHOD
        + f" The models of {' and '.join(authors)} have the authors' weights." * bool(authors),
        table(
            ["Claim", "Published", "The authors' protocol", "Valid inputs only", "Verdict"],
            (row.cells for row in rows),
        ),
        RULE,
    ]
    blocks += [table(["Our own question", "Answer"], questions)] * bool(questions)
    if any(part["size"] == "paper" for part in measured):
        blocks.append("ImageNet has the others' sizes here, whatever a section says.")
    blocks += [f"**Not measured here:** {'; '.join(missing)}."] * bool(missing)
    minutes, machines = (
        sum(part["seconds"] for part in measured) / 60,
        sorted({*map(_machine, measured)}),
    )
    blocks.append(f"The parts add up to {minutes:.0f} minutes, on {'; '.join(machines)}.")
    return "\n\n".join([*blocks, *sections]) + "\n"


def write_page(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "README.md").write_text(render(folder, draw=True), "utf-8")
    return folder / "README.md"
