"""results/README.md, drawn from the raw numbers alone."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from deepxplore.core.text import plural

from . import EXPERIMENTS, opening
from .section import DIFFERENT, NAMES, Section, table
from .verdicts import RULE, Claim

_BACKENDS = {"tensorflow": "TensorFlow", "torch": "PyTorch", "jax": "JAX"}
_READING = """\
In the tables, our figure is **bold** and the published one is [in brackets].

We count a finding only if it is a **valid input**: one that still splits the models once it is
saved and read back. **The authors' protocol** is the rule of their released code, which also counts
inputs that no image or file could hold. Where a claim needs a search, we measure it both ways.
Unless a section says otherwise, searches use Table 2's settings, lighting for images, and 50
iterations."""
_DIFFERENCES = """\
† marks data or weights that are not the paper's. There a verdict tells which way the claim goes,
and the level may differ for that reason alone. Driving learns from 4,294 frames, not 101,396.
Drebin is the public table of 215 features, not the corpus of 545,333. ImageNet has few seeds{}.
The paper's times are from a laptop's GPU."""
_HUB = ", and its networks have the model hub's weights"
_SOURCES = """\
Published figures are from DeepXplore (Pei et al., SOSP 2017), DeepGauge (Ma et al., ASE 2018),
MaXplore (Te Wei Lee), DeepConcolic (Sun et al., ASE 2018) and ADF (Zhang et al., ICSE 2020).
`python scripts/reproduce.py` writes this page from the JSON files beside it, so do not edit it."""


def _shown(experiment: Any, parts: Any, key: str, folder: Path | None) -> Section:
    section = Section(folder, "-released" * (key == "released"))
    order = [*NAMES, *experiment.DATASETS]
    if numbers := {d: parts[d][key] for d in order if key in parts.get(d, ())}:
        experiment.show(numbers, section)
    return section


def _verdict(claim: Claim) -> str:
    some = 0 < claim.passed < len(claim.checks)
    short = len(claim.checks) - claim.passed
    return claim.verdict + f" in {short} of {len(claim.checks)} checks" * some


def _verdicts(valid: Section, released: Section) -> str:
    theirs = {(own.claim, own.dataset): own for own in released.claims}
    rows = []
    for own in valid.claims:
        where = f", {NAMES[own.dataset]}{' †' * (own.dataset in DIFFERENT)}" if own.dataset else ""
        rows.append([own.claim + where, own.published, own.ours, f"**{_verdict(own)}**"])
        if other := theirs.get((own.claim, own.dataset)):
            rows[-1].append(f"{other.ours}: {_verdict(other)}")
    header = ["Claim", "Published", "Ours", "Verdict"]
    return table(header + ["Under the authors' protocol"] * bool(theirs), rows)


def _section(experiment: Any, parts: Any, valid: Section, released: Section) -> list[str]:
    blocks = [f"## {experiment.TITLE}"]
    blocks += [f"**{question}** {answer}" for question, answer in valid.answers]
    blocks += [_verdicts(valid, released)] * bool(valid.claims)
    # The explanations were written about the committed run.
    if hasattr(experiment, "WHY") and all(part["size"] == "full" for part in parts.values()):
        blocks.append(" ".join(experiment.WHY.split()))
    blocks += [*valid.blocks, f"*Method.* {' '.join(experiment.__doc__.split())}"]
    if released.blocks:
        opened = "<details><summary>The same under the authors' protocol</summary>"
        blocks += [opened, *released.blocks, "</details>"]
    return blocks


def _setting(every: dict[str, Any]) -> list[str]:
    """What was measured, on what, and what was not."""
    measured = [(dataset, part) for parts in every.values() for dataset, part in parts.items()]
    machines = set()
    for _, part in measured:
        machine, [backend] = part["machine"], _BACKENDS.keys() & part["versions"].keys()
        machines.add(
            f"{plural(machine['cores'], 'core')} of {machine['processor']} with "
            f"{_BACKENDS[backend]} {part['versions'][backend]}, at {part['size']} sizes"
        )
    minutes = sum(part["seconds"] for _, part in measured) / 60
    text = f"Our parts add up to {minutes:.0f} minutes, on {'; '.join(sorted(machines))}."
    if authors := sorted({NAMES[d] for d, part in measured if part["weights"] != "ours"}):
        text += f" The models of {' and '.join(authors)} have the authors' weights."
    if any(part["size"] == "paper" for _, part in measured):
        text += " ImageNet has the others' sizes here, whatever a section says."
    missing = [
        f"`{name}` ({', '.join(absent)})"
        for name, experiment in EXPERIMENTS.items()
        if (absent := [dataset for dataset in experiment.DATASETS if dataset not in every[name]])
    ]
    hub = any(part.get("models") == "hub" for _, part in measured)
    blocks = [f"{_DIFFERENCES.format(_HUB * hub)}\n{text}"]
    return blocks + [f"**Not measured here:** {'; '.join(missing)}."] * bool(missing)


def render(folder: Path, *, draw: bool = False) -> str:
    shown, contents, sections, every = {}, [], [], {}
    for name, experiment in EXPERIMENTS.items():
        path = folder / f"{name}.json"
        parts = every[name] = json.loads(path.read_text()) if path.exists() else {}
        if not parts:
            continue
        valid, released = (
            _shown(experiment, parts, key, folder if draw else None)
            for key in ("numbers", "released")
        )
        anchor = re.sub(r"[^\w -]", "", experiment.TITLE.lower()).replace(" ", "-")
        shown[name] = opening.Shown(valid, released, anchor)
        tally = Counter(claim.verdict for claim in valid.claims).most_common()
        said = ", ".join(f"{verdict} ({count})" for verdict, count in tally)
        contents.append([f"[{experiment.TITLE}](#{anchor})", said or "a question of our own"])
        sections += _section(experiment, parts, valid, released)
    blocks = [
        *opening.blocks(shown, folder if draw else None),
        "## Every experiment",
        table(["Experiment", "Verdicts on its claims"], contents),
        "## How to read the rest",
        _READING,
        RULE,
        *_setting(every),
        _SOURCES,
    ]
    if any(part["size"] == "quick" for parts in every.values() for part in parts.values()):
        blocks.insert(1, "**This is a quick run on few seeds, so its verdicts are rough.**")
    return "\n\n".join([*blocks, *sections]) + "\n"


def write_page(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "README.md").write_text(render(folder, draw=True), "utf-8")
    return folder / "README.md"
