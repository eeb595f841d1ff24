"""Labels, outcomes, and the test for a regression."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import deepxplore as dx
from helpers import assert_refused, ramps, write_judges

PLAIN = {"preprocess": "none", "output": "logits", "report": False}
LEVELS = {"dim": [60, 100, 140], "lit": [150, 160, 200]}


@pytest.fixture
def judges():
    """The old one says `lit` above a mean of 125.5, and the new one above 175."""
    for name, levels in LEVELS.items():
        Path("photos", name).mkdir(parents=True)
        for level in levels:
            pixels = ramps(1)[0, ..., 0].astype(int) + level - 100
            Image.fromarray(pixels.astype("uint8")).save(f"photos/{name}/{level}.png")
    return ["run", *write_judges(), "--seeds", "photos", "--out", "run"]


def listing(row, header=""):
    return header + "".join(row.format(n, at, v) for at, n in enumerate(LEVELS) for v in LEVELS[n])


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("folders", None),
        ("a.csv", listing("{0}/{2}.png,{1}\n", "file,label\n")),
        ("b.csv", listing("{0};{2}.png;x\r\n", "\ufeffClass;Image;Note\r\n")),
        ("c.txt", listing("data/photos/{0}/{2}.png {1}\n")),
        ("d.txt", listing("{0}\n")),
        ("e.csv", listing("{2},{1}\n")),
        ("f.json", "[0, 0, 0, 1, 1, 1]"),
    ],
)
def test_each_disagreement_gets_its_outcome(cli, judges, source, text):
    if text:
        Path(source).write_bytes(text.encode())
    result = cli(*judges, "--labels", source)
    assert "Accuracy on 6 untouched seeds: a.onnx 83.3%, b.onnx 66.7%." in result.out
    run = dx.Run("run")
    assert {row["seed"]: row["outcome"] for row in run.rows("already_disagreed")} == {
        "dim/140.png": "fix",
        "lit/150.png": "regression",
        "lit/160.png": "regression",
    }
    outcomes = {finding.seed: finding.outcome for finding in run}
    assert outcomes == {"dim/60.png": "fix", "dim/100.png": "fix", "lit/200.png": "regression"}


def test_labels_that_do_not_fit_are_refused(cli, judges):
    Path("short.txt").write_text("0\n1\n")
    assert_refused(cli(*judges, "--labels", "short.txt"), "short.txt", "2 labels", "6 seeds")
    Path("three.txt").write_text("a\nb\nc\n" * 2)
    assert_refused(cli(*judges, "--labels", "three.txt"), "three.txt", "--class-names")
    assert_refused(cli(*judges, "--fail-on-regression"), "needs --labels")


def test_names_count_before_the_order_of_folders(cli, judges):
    Path("names.txt").write_text("Lit\nDim\n")
    result = cli(*judges, "--labels", "folders", "--class-names", "names.txt")
    assert "a.onnx 16.7%" in result.out and "Check the labels" in result.out


def test_a_column_of_values_as_labels():
    import pandas

    frame = pandas.DataFrame({"x": [1.0, 2, 3, 4], "price": [1.0, 4, 9, 4]})
    models = [lambda x: x, lambda x: 2 * x]
    run = dx.explore(models, frame, labels="price", output="regression", tolerance=0.5)
    outcomes = {row["seed"]: row["outcome"] for row in run.rows("already_disagreed")}
    assert outcomes == {0: "regression", 1: "fix", 2: "both_wrong", 3: "regression"}


def test_a_model_that_is_worse_under_one_condition_fails_the_flag(cli):
    np.save("seeds.npy", ramps(12))
    np.save("labels.npy", np.zeros(12, int))
    old, new, *options = write_judges()
    options += ["--labels", "labels.npy", "--constraint", "camera", "--fail-on-regression"]
    result = cli("run", new, old, *options, "--seeds", "seeds.npy", "--json")
    worse = json.loads(result.out)["regressions"]
    assert result.status == 1
    assert {test["condition"] for test in worse} == {"exposure (brighter)", "fog"}
    # On pictures of 8 pixels, shifts have one strength each, which leaves 44 tests.
    assert worse[0]["p"] == pytest.approx(
        44 * stats.binomtest(12, 12, alternative="greater").pvalue
    )
    result = cli("run", old, new, *options, "--seeds", "seeds.npy")
    assert result.status == 0 and result.out.startswith("No sign that b.onnx is worse than a.onnx")
    result = cli("run", old, new, *options, "--seeds", "seeds.npy", "--max-seeds", 5)
    assert result.status == 1 and "unproven" in result.out


def test_pairs_that_differ_by_chance_rarely_fail():
    def wrong_by_chance(salt):
        def model(batch):
            draws = [hashlib.md5(bytes([salt]) + row.tobytes()).digest()[0] for row in batch]
            return np.eye(2)[(np.array(draws) < 50).astype(int)] * 5

        return model

    camera, failures = dx.Camera(only=["exposure", "blur", "noise", "shift"]), 0
    for pair in range(20):
        models = [wrong_by_chance(2 * pair + 1), wrong_by_chance(2 * pair + 2)]
        options = {"constraint": camera, "method": dx.Guided(iterations=1), **PLAIN}
        run = dx.explore(models, ramps(19), labels=[0] * 19, **options)
        assert sum(test.worse for test in run.robustness.comparisons) > 20
        failures += not run.no_regression
    assert failures <= 2


def test_resume_refuses_other_labels():
    models = [lambda x: x, lambda x: x + 1]
    options = {"output": "regression", "tolerance": 2, "out": "run"}
    run = dx.explore(models, np.arange(8.0)[:, None], labels=np.arange(8), **options)
    Path("run/run.json").write_text(json.dumps(run.info | {"complete": False}))
    with pytest.raises(dx.InputError, match="labels"):
        dx.explore(models, np.arange(8.0)[:, None], labels=np.ones(8), resume=True, **options)
