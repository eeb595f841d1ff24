"""Whole `gen_diff.py` processes, from start to report."""

import json
import tempfile
from pathlib import Path

from .common import ROOT, Row, Setup, measure_process


def whole_processes(setup: Setup, constraint: str, full: int, *more: str) -> Row:
    seeds, runs = setup.size(full), []
    weights = ["--weights", Path(setup.weights).resolve()] if setup.weights else []
    command = [ROOT / "MNIST" / "gen_diff.py", constraint, 1, 0.1, 10, seeds, 50, 0, "-t", 0]
    for _ in range(setup.repeats):
        with tempfile.TemporaryDirectory() as folder:
            seconds, memory, output = measure_process(
                [*command, *weights, *more, "--json", "--out", folder]
            )
        result = json.loads(output)
        runs.append((result["counts"]["found"], seconds, result["seconds"]["search"], memory))
    names = ("findings", "seconds", "of them searching", "peak MB")
    columns = zip(names, map(list, zip(*runs, strict=True)), strict=True)
    return {"constraint": constraint, "seeds": seeds, **dict(columns)}


def run(setup: Setup) -> list[Row]:
    return [whole_processes(setup, name, 2000) for name in ("lighting", "occl", "blackout")]
