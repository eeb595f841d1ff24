"""The benchmarks run as documented. Their timings are for docs/performance.md, not for tests."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import ROOT

pytestmark = pytest.mark.slow

SCRIPT = [sys.executable, ROOT / "scripts/benchmark.py"]


def test_a_quick_run_measures_something():
    words = ["peers", "methods", "step", "fuzz", "--quick", "--out", "figures.json"]
    done = subprocess.run([*SCRIPT, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    figures = json.loads(Path("figures.json").read_text())
    assert all(row["found %"][0] > 0 for row in figures["peers"] if "guided" in row["search"])
    lighting = {row["method"]: row["found %"] for row in figures["methods"][:3]}
    assert 100 >= lighting["guided, shrunk"] >= lighting["deepxplore"] > 0
    assert all(row["GFLOP/s"][0] > 0 for row in figures["step"])
    assert all(row["model calls"] > 0 for row in figures["fuzz"])


def test_an_unknown_benchmark_is_refused_with_the_choices():
    done = subprocess.run([*SCRIPT, "speed"], capture_output=True, text=True)
    assert done.returncode == 2 and "no benchmark 'speed'; choose from loop" in done.stderr
