"""Kills a run at random moments, resumes it each time, and counts what is left at the end."""

import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import deepxplore as dx

_JOURNALS = ("found", "already_disagreed", "not_found", "unreadable")


def listed_seeds(run: dx.Run) -> list[Any]:
    """Every seed that a journal of the run lists, once for each line."""
    return sorted(row["seed"] for status in _JOURNALS for row in run.rows(status))


def _lines(folder: Path) -> int:
    return sum(path.read_bytes().count(b"\n") for path in folder.glob("*.jsonl"))


def kill_and_resume(words: Sequence[Any], folder: Path, seeds: int, kills: int) -> dict[str, int]:
    """Runs `deepxplore run WORDS`. A kill comes when a random number of seeds is listed, which is
    mostly amid writing. Every fourth comes at a random time instead, mostly while resuming.
    """
    rng, program = np.random.default_rng(0), [sys.executable, "-m", "deepxplore"]
    command = [*program, "run", *map(str, words), "--out", str(folder)]
    killed, starting = 0, 0.0
    for turn, goal in enumerate(np.sort(rng.integers(1, seeds * 19 // 20, kills))):
        began, listed = time.monotonic(), _lines(folder)
        deadline = began + (rng.uniform(0, starting) if turn % 4 == 3 else np.inf)
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while process.poll() is None and time.monotonic() < deadline:
            if _lines(folder) >= max(goal, listed + 1):
                starting = time.monotonic() - began
                break
            time.sleep(0.002)
        process.kill()
        killed += process.wait() < 0 and not dx.Run(folder).complete
        command = [*program, "resume", str(folder)]
    subprocess.run(command, check=True, capture_output=True)

    run = dx.Run(folder)
    listed_names = listed_seeds(run)
    return {
        "kills": killed,
        "seeds listed": len(listed_names),
        "distinct": len(set(listed_names)),
        "findings": run.counts["found"],
        "files": len(list((folder / "inputs").iterdir())),
        "replayed": len(dx.replay(run).confirmed),
    }
