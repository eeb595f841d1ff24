"""Keras on PyTorch and JAX. A process has one back end, so each gets a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import deepxplore as dx
import gpu_run
import keras_backend_child
from deepxplore.core.environment import keras_backends
from helpers import ROOT

pytestmark = pytest.mark.slow

HIDE = """
import sys
from importlib.machinery import PathFinder

class Finder(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in {names} else super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = Finder
"""


@pytest.fixture(autouse=True)
def fresh_keras(monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_BACKEND", "")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    Path("keras.json").write_text('{"backend": "tensorflow"}')


def hide(*names):
    """From every process that is started from here."""
    Path("sitecustomize.py").write_text(HIDE.format(names=names))


def python(script):
    return subprocess.run([sys.executable, ROOT / script], capture_output=True, text=True)


@pytest.mark.parametrize("backend", ["torch", "jax"])
def test_a_model_shows_the_same_as_on_tensorflow(backend):
    hide("tensorflow")  # Keras itself would import it.
    if backend == "jax":
        Path("keras.json").write_text('{"backend": "jax"}')
    done = python("tests/keras_backend_child.py")
    assert done.returncode == 0, done.stderr
    seen, expected = json.loads(done.stdout), keras_backend_child.observe()
    assert seen["backend"] == backend and "changes its own state" in seen["refusal"]
    assert seen["facts"] == expected["facts"]
    assert seen["facts"][0] == "kind=softmax,risk=sigmoid,size=regression"
    for ours, theirs in zip(seen["numbers"], expected["numbers"], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5 * np.abs(theirs).max())


def test_the_choice_of_a_back_end(monkeypatch):
    Path("keras.json").write_text('{"backend": "theano"}')
    assert keras_backends() == ["tensorflow", "torch", "jax"]
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    assert keras_backends() == ["jax"]
    monkeypatch.setenv("KERAS_BACKEND", "numpy")
    with pytest.raises(dx.InputError, match=r"numpy, but .* tensorflow or torch or jax"):
        keras_backends()


def test_the_gpu_script_with_only_jax(monkeypatch, capsys):
    hide("tensorflow", "torch")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    done = python("scripts/gpu_run.py")
    assert done.returncode == 2 and "nothing was run (jax: JAX sees no GPU)" in done.stderr
    row = gpu_run.search_and_replay("drebin", "deepxplore", 8, "cpu", Path())
    assert row["found"] == row["confirmed on the CPU"] > 0
    assert "tensorflow" not in Path("runs/drebin-deepxplore/run.json").read_text()
    assert "step" not in gpu_run.benchmarks_for("jax") and "step, loop" in capsys.readouterr().out
