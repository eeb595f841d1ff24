"""Seconds until the first finding, varying one of step, λ1 and λ2, with tracing done beforehand. A
run takes eight seeds at a time, and ends at its first finding, or with none after 50 seeds (16 for
Driving). Ten runs per setting, and three for Driving. ImageNet has one, on eight seeds with three
iterations each. A setting matches if it takes no longer than the table's slowest."""

import os
from typing import Any

import numpy as np

import deepxplore as dx

from .figures import beside, span, two_digits
from .lab import ALL, Lab
from .section import NAMES, PUBLISHED, Section
from .shared import UNTIL_FIRST_FINDING
from .verdicts import met

TITLE = "Tables 9 to 11: hyperparameters"
DATASETS = ALL
WHY = """Wherever a run finds a difference, it does so within seconds. The checks that fall short
are settings with no finding: the smallest steps, and ImageNet with its three iterations."""
_TABLES = {
    "step": ("table9", "s"),
    "lambda1": ("table10", "lambda1"),
    "lambda2": ("table11", "lambda2"),
}


def _first(lab: Lab, name: str, seed: int, **setting: float) -> float | None:
    method = lab.paper_method(name, **setting, **({"iterations": 3} if lab.cut_down(name) else {}))
    count = lab.size({"driving": 16, "imagenet": 8}.get(name, 50), 8, 8)
    key = "-".join(f"{key}-{value}" for key, value in setting.items())
    options = {"method": method, "seed": seed, **UNTIL_FIRST_FINDING}
    run = lab.search(name, f"first-{key}-{seed}", count, **options)
    return run.info["seconds"]["search"] if run.counts["found"] else None


def measure(lab: Lab, name: str) -> Any:
    warm_up = {"method": lab.paper_method(name, iterations=1), **UNTIL_FIRST_FINDING}
    lab.search(name, f"warm-up-{os.getpid()}", 8, **warm_up)
    numbers: dict[str, Any] = {}
    for key, (number, column) in _TABLES.items():
        values = PUBLISHED[number][column][: lab.size(None, None, 1)]
        if key == "step" and dx.load_dataset(name).defaults.step is None:
            values = []
        runs = range(1 if lab.cut_down(name) else lab.size(3 if name == "driving" else 10, 1, 1))
        numbers[key] = [
            [_first(lab, name, seed, **{key: value}) for seed in runs] for value in values
        ]
    return numbers


def show(numbers: Any, section: Section) -> None:
    for key, (number, column) in _TABLES.items():
        values, rows, means, checks = PUBLISHED[number][column], [], [], []
        longest = max(map(max, PUBLISHED[number]["seconds"].values()))
        for name, own in numbers.items():
            theirs, cells = PUBLISHED[number]["seconds"][name], ["no step"] * len(values)
            for at, runs in enumerate(own[key]):
                times = [seconds for seconds in runs if seconds is not None]
                cells[at] = two_digits(np.mean(times)) if times else "none found"
                cells[at] += f" in {len(times)} of {len(runs)} runs" * (0 < len(times) < len(runs))
                means += [np.mean(times)] if times else []
                checks.append(met(times and np.mean(times) <= longest))
            rows.append([NAMES[name], *map(beside, cells, theirs)])
        every = [seconds for name in numbers for seconds in PUBLISHED[number]["seconds"][name]]
        symbol = key.replace("lambda", "λ")
        claim = f"The first difference takes seconds, whatever the {symbol}"
        section.claim(claim, span(every, "{} s"), span(means, "{:.2f} s"), checks)
        section.table(["Seconds", *(f"{symbol} = {value}" for value in values)], rows)
