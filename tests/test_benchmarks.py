"""The benchmarks' code runs. Their figures are for docs/performance.md, not for tests."""

import importlib

import pytest

from benchmarks.common import Setup


@pytest.mark.parametrize("name", ["peers", "methods", "step", "fuzz"])
def test_a_benchmark_fills_its_table(name):
    setup = Setup(None, 1, quick=True)
    rows = importlib.import_module(f"benchmarks.{name}").run(setup)
    assert len(rows) >= 2 and len(setup.table(rows).splitlines()) == len(rows) + 2
