"""On a GPU: checks that its findings replay on the CPU, then runs the benchmark, and the
reproduction at the paper's full sizes. Finished parts are kept, so it can be run again.
Keras runs on the back end that KERAS_BACKEND names, or else on the first that sees a GPU.

Exit status: 0 done, 1 a finding did not replay or a part failed, 2 no GPU or bad input.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import deepxplore as dx
from benchmarks.common import ROOT, Setup
from deepxplore.core.environment import keras_backends

_SEEDS = {"mnist": 2000, "pdf": 2000, "drebin": 2000, "driving": 2000, "imagenet": 200}
_BENCHMARKS = ("step", "loop", "scale", "methods", "datasets", "imagenet")
_NEED_TENSORFLOW = ("step", "loop")
_TRY_GPU = """
import deepxplore as dx
from deepxplore.toolkit import keras
model = dx.load_model(keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]))
model.loaded.adapter.place("gpu")
"""


def _python(*words: Any, capture: bool = True) -> subprocess.CompletedProcess[str]:
    """Each part has a process of its own, since frameworks do not give GPU memory back."""
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, stdout=subprocess.PIPE if capture else None, text=True)


def _result(*words: Any) -> Any:
    done = _python("-m", "deepxplore", *words, "--json")
    if not done.stdout:
        raise SystemExit(done.returncode)  # It has said why.
    return json.loads(done.stdout)


def backend_with_gpu() -> str:
    causes = []
    for backend in keras_backends():
        command, environment = [sys.executable, "-c", _TRY_GPU], {"KERAS_BACKEND": backend}
        done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
        if not done.returncode:
            return backend
        last_line = done.stderr.strip().rpartition("\n")[2]
        causes.append(f"{backend}: {last_line.partition(': ')[2].partition('. ')[0] or 'crashed'}")
    raise dx.InputError(
        f"Keras has no GPU here, so nothing was run ({'; '.join(causes)}). Check the driver, and "
        "install PyTorch or JAX with CUDA, or the 'gpu' extra for TensorFlow."
    )


def benchmarks_for(backend: str) -> list[str]:
    if backend == "tensorflow":
        return list(_BENCHMARKS)
    print(f"These benchmarks need TensorFlow, and are passed over: {', '.join(_NEED_TENSORFLOW)}.")
    return [name for name in _BENCHMARKS if name not in _NEED_TENSORFLOW]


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
    try:
        backend = os.environ["KERAS_BACKEND"] = backend_with_gpu()
    except dx.InputError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"Keras runs on {backend}.", flush=True)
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
        parts.insert(0, ["benchmark.py", *benchmarks_for(backend), "--out", out / "benchmark.json"])
    for script, *options in parts:
        passed.append(not _python(ROOT / "scripts" / script, *options, capture=False).returncode)
    return int(not all(passed))


if __name__ == "__main__":
    raise SystemExit(main())
