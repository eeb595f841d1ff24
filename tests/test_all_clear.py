"""Nothing passes because we failed to look."""

from pathlib import Path

import numpy as np
import pytest

import deepxplore as dx
from helpers import ramps, write_judges

MODELS = """
import numpy as np

def source(batch):
    mean = batch.reshape(len(batch), -1).mean(axis=1)
    return np.stack([np.zeros_like(mean), mean / 10], axis=1)

def swapped(batch):
    return source(batch)[:, ::-1]

def dead(batch):
    return source(batch) * 0

def not_finite(batch):
    return np.where(source(batch).max(axis=1, keepdims=True) > 11, np.nan, source(batch))

def raising(batch):
    if source(batch).max() > 11:
        raise OverflowError("too bright")
    return source(batch)

def nan(batch):
    return source(batch) * np.nan

def other_when_bright(batch):
    return np.where(source(batch).max(axis=1, keepdims=True) > 25.4, 0, source(batch))
"""


@pytest.fixture
def gate(cli):
    np.save("seeds.npy", ramps())

    def run(*names, flags=()):
        options = ["--preprocess", "none", "--output", "logits", "--fail-on-findings", *flags]
        builders = "".join(f"def get_{name}(): return {name}\n" for name in names)
        Path("copies.py").write_text(MODELS + builders)
        models = [f"copies.py:get_{name}" for name in names]
        return cli("run", *models, "--seeds", "seeds.npy", "--out", "out", *options)

    return run


@pytest.mark.parametrize("copy", ["swapped", "dead"])
def test_a_copy_that_differs_on_every_seed_fails_the_gate(gate, copy):
    assert gate("source", copy).status == 1
    rows = list(dx.Run("out").rows("already_disagreed"))
    assert [row["dissenter"] for row in rows] == [None] * 4


def test_a_majority_blames_the_odd_one(gate):
    gate("source", "swapped", "source")
    assert {row["dissenter"] for row in dx.Run("out").rows("already_disagreed")} == {1}


@pytest.mark.parametrize("copy", ["not_finite", "raising"])
def test_a_copy_that_alone_fails_is_a_finding_that_names_it(cli, gate, copy):
    result = gate("source", copy, flags=["--method", "random"])
    assert result.status == 1
    assert f"{copy} fails on" in result.out + result.err
    assert {tuple(row["failed"]) for row in dx.Run("out").rows("found")} == {(1,)}
    assert cli("replay", "out", "--allow-code").status == 0


def test_nan_on_every_seed_fails_the_gate(gate):
    assert gate("nan", flags=["--oracle", "nonfinite", "--method", "fuzz"]).status == 1


def test_functions_that_agree_are_not_called_identical(gate):
    result = gate("source", "other_when_bright", flags=["--iterations", "2"])
    assert result.status == 0
    assert "identical" not in result.out + result.err


def test_no_seed_done_is_no_pass(cli):
    np.save("seeds.npy", ramps())
    words = [*write_judges(), "--seeds", "seeds.npy", "--out", "out", "--time-limit", "0.000001"]
    result = cli("run", *words)
    assert result.status == 1
    assert "shows nothing" in result.out
    result = cli("replay", "out", "--models", "a.onnx", "b.onnx")
    assert result.status == 1
    assert "proves nothing" in result.out
