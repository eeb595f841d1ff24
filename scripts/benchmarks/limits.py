"""How soon, and in how much memory, `deepxplore run` refuses a file beyond a limit."""

import tempfile
from pathlib import Path

from samples.oversized import oversized_files

from .common import Row, Setup, measure_process


def run(setup: Setup) -> list[Row]:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.keras")
        setup.models[0].network.save(model)
        for label, path in oversized_files(Path(folder)).items():
            command = ["-m", "deepxplore", "run", model, model, "--seeds", path]
            seconds, memory, _ = measure_process(command, status=2)
            rows.append({"file": label, "seconds": seconds, "peak MB": memory})
    return rows
