"""Whole `gen_diff.py` processes, from start to report."""

import json
import tempfile
from pathlib import Path

from .common import ROOT, Row, Setup, measure_process


def whole_process(
    setup: Setup, constraint: str, seeds: int, *more: str
) -> tuple[float, float, int]:
    """Seconds, peak megabytes and findings."""
    weights = ["--weights", Path(setup.weights).resolve()] if setup.weights else []
    with tempfile.TemporaryDirectory() as folder:
        command = [ROOT / "MNIST" / "gen_diff.py", constraint, 1, 0.1, 10, seeds, 50, 0, "-t", 0]
        seconds, memory, output = measure_process(
            [*command, *weights, *more, "--json", "--out", folder]
        )
    return seconds, memory, json.loads(output)["counts"]["found"]


def run(setup: Setup) -> list[Row]:
    rows = []
    cases = [("lighting", 2000), ("occl", 2000), ("blackout", 2000), ("occl", 20_000)]
    for constraint, full in cases:
        seeds, repeats = setup.size(full), setup.repeats if full == 2000 else 1
        runs = [whole_process(setup, constraint, seeds) for _ in range(repeats)]
        seconds, memory, found = map(list, zip(*runs, strict=True))
        rows.append(
            {
                "constraint": constraint,
                "seeds": seeds,
                "findings": found,
                "seconds": seconds,
                "peak MB": memory,
            }
        )
    return rows
