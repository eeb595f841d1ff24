"""What users stored with a released version still opens. tests/released/ is never rewritten."""

import shutil

import numpy as np
import pytest

import deepxplore as dx
from benchmarks.kills import listed_seeds
from helpers import ROOT


@pytest.fixture(autouse=True)
def released(isolated):
    shutil.copytree(ROOT / "tests/released/format-1", ".", dirs_exist_ok=True)


def test_an_interrupted_run_reports_resumes_and_replays(cli):
    before = dx.Run("run").inputs()
    assert len(before) == 2 and "incomplete" in cli("report", "run").out
    assert cli("resume", "run").status == cli("replay", "run").status == 0
    run = dx.Run("run")
    assert run.complete and listed_seeds(run) == [0, 1, 2, 3] and (run.inputs()[:2] == before).all()


def test_a_profile():
    profile = dx.Profile.load("neurons.profile")
    np.testing.assert_array_equal([profile.low, profile.high], [[1, -2], [3, 4]])
