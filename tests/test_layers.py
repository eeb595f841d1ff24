"""A framework is imported only for its own models, and a plan is data."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import deepxplore as dx
from deepxplore.spec import Request
from helpers import brightness_judge, ramps, write_judges
from samples.convert import to_tflite

FUNCTIONS = """
import numpy as np
def judge(level):
    return lambda batch: np.column_stack([np.full(len(batch), level), batch.mean(axis=(1, 2, 3))])
low, high = (lambda: judge(125.5)), (lambda: judge(175))
"""
WATCHED = """
import sys
from deepxplore.cli import main
assert main(sys.argv[1:]) == 0
print(sorted({"tensorflow", "keras", "torch", "jax"} & set(sys.modules)))
"""


@pytest.mark.parametrize("kind", ["onnx", "tflite", "numpy"])
def test_a_run_without_keras_models_imports_no_framework(kind):
    np.save("x.npy", ramps())
    if kind == "onnx":
        models = write_judges()[:2]
    elif kind == "tflite":
        models = [
            to_tflite(brightness_judge(level), Path(f"{level}.tflite"), "float", ramps())
            for level in (125, 175)
        ]
    else:
        Path("judges.py").write_text(FUNCTIONS)
        models = ["judges.py:low", "judges.py:high"]
    words = ["run", *models, "--seeds", "x.npy", "--preprocess", "none", "--out", "run"]
    done = subprocess.run([sys.executable, "-c", WATCHED, *words], capture_output=True, text=True)
    assert done.stdout.endswith("[]\n"), done.stdout + done.stderr
    assert dx.Run("run").counts["found"] == 4


def test_a_run_from_python_on_files_is_resumed_from_its_plan(cli):
    np.save("x.npy", ramps(100))
    parts = {"constraint": dx.Occlusion(8, epsilon=60), "method": dx.Guided(iterations=77)}
    options = {"preprocess": "none", "output": "logits", "batch_size": 4, "time_limit": 1e-6}
    assert not dx.explore(write_judges()[:2], Path("x.npy"), out="run", **parts, **options).complete
    assert cli("resume", "run").status == 0
    run = dx.Run("run")
    assert run.complete and run.counts["seeds"] == 100
    assert 0 < np.abs(run.inputs() - run.seeds()).max() <= 60


def test_a_plan_is_stored_only_if_it_is_data():
    plan = Request(["a.onnx"], "x.npy", constraint=dx.Features({"age": {"min": 18}}), seed=3)
    stored = json.loads(json.dumps(plan.to_json()))
    assert (
        Request(**stored).to_json() == stored and stored["constraint"]["rules"]["age"]["min"] == 18
    )
    assert Request(["a.onnx"], ramps()).to_json() is None
