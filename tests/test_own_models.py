"""`deepxplore run` and `dx.explore` on a user's own files, from start to end."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import deepxplore as dx
from helpers import ROOT, assert_refused, brightness_judge, linear, ramps

RUN = [
    "run",
    "old.keras",
    "new.keras",
    "--seeds",
    "seeds.npy",
    "--preprocess",
    "none",
    "--out",
    "run",
]


@pytest.fixture
def files():
    brightness_judge(125).save("old.keras")
    brightness_judge(175).save("new.keras")
    np.save("seeds.npy", ramps(12))


def test_json_and_fail_on_findings(cli, files):
    result = cli(*RUN, "--json", "--fail-on-findings")
    assert result.status == 1 and json.loads(result.out)["counts"] == dx.Run("run").counts
    assert "old.keras gives class probabilities" in " ".join(dx.Run("run").record.notes)
    assert cli(*RUN[:-1], "again", "--epsilon", 20, "--fail-on-findings").status == 0


@pytest.mark.parametrize("constraint", ["lighting", "occlusion", "linf"])
def test_epsilon_caps_any_constraint(cli, files, constraint):
    size = ["--size", "8x8"] if constraint == "occlusion" else []
    assert cli(*RUN, "--constraint", constraint, "--epsilon", 27, *size).status == 0
    run = dx.Run("run")
    assert run.findings and np.abs(run.inputs() - run.seeds()).max() <= 27


def test_replay_as_a_regression_test(cli, files):
    cli(*RUN)
    brightness_judge(174).save("fixed.keras")
    assert cli("replay", "run").status == 0
    still = cli("replay", "run", "--models", "old.keras", "new.keras")
    assert still.status == 1 and "still disagree" in still.out
    assert cli("replay", "run", "--models", "fixed.keras", "new.keras").status == 0
    Path("fixed.keras").replace("old.keras")
    assert_refused(cli("replay", "run"), "old.keras has changed")


def test_a_table_with_a_features_file(cli):
    linear([[0, 1], [0, 1], [0, 0]], [0, -10], "softmax").save("old.keras")
    linear([[0, 1], [0, 1], [0, 0]], [0, -50], "softmax").save("new.keras")
    Path("rows.csv").write_text(
        "id;Age;Debt;=1+1;label\n" + "".join(f"{n};{n % 3};0,5;1;a\n" for n in range(12))
    )
    Path("features.csv").write_text("name,frozen,max,direction\nage,,99,increase\ndebt,yes,,\n")
    result = cli(*RUN[:3], "--seeds", "rows.csv", "--features", "features.csv", "--out", "run")
    run = dx.Run("run")
    assert result.status == 0 and run.findings and "not inputs: id, label" in result.out
    for finding in run:
        row = json.loads((run.folder / finding.file).read_text())
        assert row == {"Age": row["Age"], "Debt": 0.5, "=1+1": 1} and row["Age"] in range(10, 50)
    assert cli("replay", "run").status == 0
    frame = run.to_dataframe()
    assert len(frame) == len(run.findings) and set(frame["output:old.keras"]) == {1}


def test_coverage_of_one_model(cli):
    linear([[1, 0, -1], [0, 1, 0]], [0, 0, 0]).save("m.keras")
    np.save("rows.npy", [[2.0, 1.5], [4, -3]])
    # Scaled per input, the outputs are [1, 0.875, 0] and [1, 0.125, 0].
    for threshold, covered in ((0, 2), (0.9, 1)):
        result = json.loads(
            cli(
                "coverage", "m.keras", "--inputs", "rows.npy", "--threshold", threshold, "--json"
            ).out
        )
        assert (result["covered"], result["total"]) == (covered, 3)
        assert list(result["uncovered"].values()) == [list(range(covered, 3))]
    assert "scaled to [0, 1]" in cli("coverage", "m.keras", "--inputs", "rows.npy").out


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["run", "old.keras", *RUN[3:], "--method", "released"], "two models or more"),
        (RUN[:3], "--seeds"),
        (RUN[:5], "--preprocess"),
        ([*RUN[:6], "none,unit,tf"], "3 values for 2 models"),
        ([*RUN, "--tolerance", 1], "for regression"),
        ([*RUN, "--epsilon", 0.1], "data's own units"),
        ([*RUN, "--constraint", "features"], "rows of a table"),
        ([*RUN, "--size", "2x2"], "does not use"),
        ([*RUN, "--dataset", "mnist"], "Leave out model files"),
        (["run", "--dataset", "cifar"], "Choose from"),
        (["replay", "."], "not a run folder"),
    ],
)
def test_mistakes(cli, files, words, expected):
    assert_refused(cli(*words), expected)


def test_the_table_example(capsys):
    runpy.run_path(str(ROOT / "examples/table.py"), run_name="__main__")
    assert re.search(r": [1-9]\d* findings from 89 seeds> verified", capsys.readouterr().out)
