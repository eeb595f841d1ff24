"""On a GPU: checks that its findings replay on the CPU, then runs the benchmark, and the
reproduction at the paper's full sizes. Finished parts are kept, so it can be run again.

Exit status: 0 done, 1 a finding did not replay or a part failed, 2 no GPU or bad input.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.common import ROOT, Setup

_SEEDS = {"mnist": 2000, "pdf": 2000, "drebin": 2000, "driving": 2000, "imagenet": 200}
_BENCHMARKS = ("step", "loop", "scale", "methods", "datasets", "imagenet")
_COUNT_GPUS = (
    "import deepxplore, tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"
)


def _python(*words: Any, capture: bool = True) -> subprocess.CompletedProcess[str]:
    """Each part has a process of its own, since TensorFlow never gives GPU memory back."""
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, stdout=subprocess.PIPE if capture else None, text=True)


def _result(*words: Any) -> Any:
    done = _python("-m", "deepxplore", *words, "--json")
    if not done.stdout:
        raise SystemExit(done.returncode)  # It has said why.
    return json.loads(done.stdout)


def search_and_replay(name: str, method: str, seeds: int, device: str, out: Path) -> dict[str, Any]:
    folder = out / "runs" / f"{name}-{method}"
    words = ["run", "--dataset", name, "--method", method, "--max-seeds", seeds, "--out", folder]
    run = _result(*(["resume", folder] if folder.exists() else words), "--device", device)
    replay = _result("replay", folder, "--device", "cpu")
    return {
        "data set": name,
        "method": method,
        "seconds": run["seconds"]["search"],
        "found": run["counts"]["found"],
        "confirmed on the CPU": len(replay["confirmed"]),
    }


def main(words: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, default=ROOT / "results-gpu", help="where to write")
    out = parser.parse_args(words).out
    counted = subprocess.run([sys.executable, "-c", _COUNT_GPUS], capture_output=True, text=True)
    if counted.stdout.strip() in ("", "0"):
        print(
            "error: TensorFlow sees no GPU, so nothing was run. Check the driver, and install the "
            "extras: pip install -e '.[gpu,benchmark,reproduce]'",
            file=sys.stderr,
        )
        return 2
    for name in _SEEDS:
        if status := _python("-m", "deepxplore", "fetch", name, capture=False).returncode:
            return status
    rows = [
        search_and_replay(name, method, seeds, "gpu", out)
        for name, seeds in _SEEDS.items()
        for method in ("deepxplore", "guided")
    ]
    (out / "replay.json").write_text(json.dumps(rows, indent=1) + "\n")
    print(Setup.table(rows), flush=True)
    passed = [row["found"] == row["confirmed on the CPU"] for row in rows]
    parts = [["reproduce.py", "--paper-sizes", "--out", out]]
    if not (out / "benchmark.json").exists():
        parts.insert(0, ["benchmark.py", *_BENCHMARKS, "--out", out / "benchmark.json"])
    for script, *options in parts:
        passed.append(not _python(ROOT / "scripts" / script, *options, capture=False).returncode)
    return int(not all(passed))


if __name__ == "__main__":
    raise SystemExit(main())
