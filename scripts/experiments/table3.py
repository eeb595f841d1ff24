"""The first two findings from malware that every model detected, and that one then calls benign.
Each shows its three largest changes, in standard deviations for PDF."""

from typing import Any

import numpy as np

from .lab import Lab
from .section import NAMES, PUBLISHED, Section
from .shared import main_run
from .verdicts import met

TITLE = "Tables 3 and 4: changed features"
DATASETS = ("drebin", "pdf")


def measure(lab: Lab, name: str) -> Any:
    run, examples = main_run(lab, name, 0), []
    benign = list(lab.models(name)[0].class_names).index("benign")
    evading = [f for f in run if benign not in f.seed_outputs and benign in f.outputs]
    for seed, found in zip(run.seeds(evading[:2]), run.inputs(evading[:2]), strict=True):
        order = np.argsort(-np.abs(found - seed) / run.space.scale, kind="stable")
        examples.append(
            [[run.space.names[at], seed[at], found[at]] for at in order if found[at] != seed[at]]
        )
    return {"examples": examples, "changed": [finding.distance["l0"] for finding in evading]}


def show(numbers: Any, section: Section) -> None:
    def text(changes: Any) -> str:
        return "; ".join(
            f"`{name}` {before:.10g} → {after:.10g}" for name, before, after in changes
        )

    rows = []
    for name, own in numbers.items():
        number = 3 if name == "drebin" else 4
        for at, changes in enumerate(own["examples"], 1):
            theirs = [change.values() for change in PUBLISHED[f"table{number}"][f"input{at}"]]
            rows.append([NAMES[name], text(theirs), text(changes[:3]), len(changes)])
        median = np.median(own["changed"] or [0])
        ours = f"{len(own['changed']):,} examples, with a median of {median:g} features changed"
        claim = "Allowed changes get malware past a model"
        section.claim(claim, "2 examples", ours, [met(len(own["examples"]) == 2)], name)
    section.table(["Data set", "Published", "Ours", "Features changed in ours"], rows)
