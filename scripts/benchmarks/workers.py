"""One process on all cores, against Ray workers that share them."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

import psutil

from .common import Row, Setup
from .scale import whole_processes


def _resident_megabytes() -> float:
    total = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += child.memory_info().rss
    return total / 2**20


def _measure(setup: Setup, seeds: int, *flags: str) -> Row:
    """Ray's processes are not ours to wait for, so their memory is sampled, twice a second."""
    peak = 0.0
    with ThreadPoolExecutor(1) as thread:
        runs = thread.submit(whole_processes, setup, "occl", seeds, *flags)
        while not wait([runs], 0.5).done:
            peak = max(peak, _resident_megabytes())
    return {**runs.result(), "peak MB": peak}


def run(setup: Setup) -> list[Row]:
    return [
        {"processes": label, **_measure(setup, seeds, *flags)}
        for seeds in (2000, 20_000)
        for label, flags in (("one", ()), ("two workers", ("--workers", "2")))
    ]
