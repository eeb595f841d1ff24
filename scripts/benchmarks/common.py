"""What the benchmarks share."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import deepxplore as dx

Row = dict[str, Any]
ROOT = Path(__file__).parents[2]


@dataclass
class Setup:
    weights: str | None
    repeats: int
    quick: bool
    zoo: Path | None = None
    photos: Path | None = None
    release: str | None = None
    only: Sequence[str] = ()

    @cached_property
    def models(self) -> list[dx.Model]:
        return dx.load_dataset("mnist").models(self.weights)

    @cached_property
    def seeds(self) -> dx.Seeds:
        """The first 1,000 test digits."""
        seeds = dx.load_dataset("mnist").seeds()
        if seeds.stand_in:
            print(seeds.stand_in)
            return seeds.select(
                range(0, 5000, 5000 // self.size(1000))
            )  # They are sorted by label.
        return seeds.select(range(self.size(1000)))

    def photographs(self, model: dx.Model, count: int) -> dx.Seeds:
        """Spread over the folder, and read as this model's owner would."""
        if self.photos is None:
            raise dx.InputError("This benchmark needs photographs. Give a folder with --photos.")
        seeds = dx.load_seeds(
            self.photos, models=[model], input_size=None if model.loaded.seed_shape else (224, 224)
        )
        return seeds.select(range(0, len(seeds), max(1, len(seeds) // count))[:count])

    def size(self, full: int) -> int:
        return max(2, full // 50) if self.quick else full

    @staticmethod
    def table(rows: Sequence[Row]) -> str:
        """Markdown. A list of repeats shows as its median and range."""
        columns = list(dict.fromkeys(column for row in rows for column in row))
        lines = [columns, ["---"] * len(columns)]
        lines += [[_cell(row.get(column, "")) for column in columns] for row in rows]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: Any) -> str:
    if isinstance(value, list):
        spread = f" ({_cell(min(value))} to {_cell(max(value))})" if len(set(value)) > 1 else ""
        return _cell(statistics.median(value)) + spread
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


@contextmanager
def scratch_run(models: Sequence[Any], seeds: Any, **options: Any) -> Iterator[dx.Run]:
    with tempfile.TemporaryDirectory() as folder:
        yield dx.explore(models, seeds, out=folder, report=False, **options)


def share_found(run: dx.Run) -> float:
    """Findings as a percentage of the seeds on which the models agreed."""
    return 100 * run.counts["found"] / max(1, run.counts["found"] + run.counts["not_found"])


def print_phases(info: Row) -> None:
    """A run's seconds and passes, beside the least that its seeds and findings need."""
    counts, models, rows = info["counts"], len(info["models"]), []
    least = {"screening": models * counts["seeds"], "search": counts["found"] + counts["not_found"]}
    least["judging"] = models * counts["found"]
    for name, phase in info["phases"].items():
        passes = sum(map(Counter, phase["passes"].values()), Counter[str]())
        seconds = {"seconds": phase["seconds"], "in the models": phase["model_seconds"]}
        rows.append({"phase": name, **seconds, "least passes": least.get(name, 0), **passes})
    warm = [row for row in rows if row["phase"] != "loading"]
    share = sum(row["in the models"] for row in warm) / sum(row["seconds"] for row in warm)
    print(Setup.table(rows), f"The models take {share:.0%} of the warm time.\n", sep="\n\n")


# A child starts with its parent's peak memory, so a small process in between does the measuring.
_LAUNCHER = """
import resource, subprocess, sys
status = subprocess.call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(status)
"""


def measure_process(
    arguments: Sequence[Any], status: int = 0, **options: Any
) -> tuple[float, float, str]:
    """Seconds, peak resident megabytes and output of a fresh Python process."""
    command, began = [sys.executable, *map(str, arguments)], time.perf_counter()
    options.setdefault("cwd", ROOT / "scripts")
    done = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, *command],
        capture_output=True,
        text=True,
        **options,
    )
    seconds = time.perf_counter() - began
    if done.returncode != status:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return seconds, int(done.stderr.split()[-1]) / unit, done.stdout
