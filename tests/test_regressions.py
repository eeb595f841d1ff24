"""The test for a regression at each strength, and the examples of the conditions that it names."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import deepxplore as dx
from deepxplore.questions.robustness.evidence import weigh
from helpers import ramps, write_judges

pytestmark = pytest.mark.slow

GRID = [
    {"title": str(side), "parameter": str(side), "unit": "", "amounts": [0, 1, 2, 3]}
    for side in range(17)
]


def test_a_loss_at_one_strength_is_not_hidden_by_a_gain_at_another():
    good = np.ones((40, 2, 52), bool)
    good[:30, 0, 1] = good[:20, 1, 2] = good[:15, 1, 3] = False
    answer = weigh(good, GRID, None, labelled=True)
    [worse], [better] = answer.regressions, answer.improvements
    assert (worse.condition, worse.amount, worse.old, worse.new) == ("0", 2, 1, 0.5)
    assert worse.p == pytest.approx(52 * stats.binomtest(20, 20, alternative="greater").pvalue)
    assert (better.amount, better.better) == (1, 30)


@pytest.mark.parametrize("shared", [0, 0.7])
def test_equal_models_raise_a_false_alarm_in_under_one_run_of_twenty(shared):
    """With `shared`, a model's luck on a seed is much the same at all points."""
    rng, alarms = np.random.default_rng(0), []
    for _ in range(600):
        luck = shared * rng.normal(size=(200, 2, 1)) + (1 - shared) * rng.normal(size=(200, 2, 52))
        answer = weigh(luck > 0, GRID, None, labelled=True)
        alarms.append([bool(answer.regressions), bool(answer.improvements)])
    assert (np.mean(alarms, axis=0) < 0.05).all() and np.any(alarms)


@pytest.mark.parametrize("sides", [0, 2, 17])
def test_the_seeds_needed_are_the_fewest_that_can_fail(sides):
    def always_worse(seeds):
        good = np.tile([[True], [False]], (seeds, 1, 1 + 3 * sides))
        return weigh(good, GRID[:sides], None, labelled=True)

    needed = always_worse(1).seeds_needed
    assert always_worse(needed).regressions and not always_worse(needed - 1).regressions


@pytest.mark.parametrize("how", ["at once", "resumed", "workers"])
def test_a_named_condition_has_a_real_example(cli, how):
    """Means of 100 are class 0. Two thirds of 1.5 stops give 137, which only a.onnx misreads."""
    import onnxruntime

    if how == "workers":
        pytest.importorskip("ray")
    np.save("seeds.npy", seeds := ramps(12))
    np.save("labels.npy", np.zeros(12, int))
    strict, lenient, *options = write_judges()
    options += ["--seeds", "seeds.npy", "--labels", "labels.npy", "--constraint", "exposure"]
    options += ["--workers", 2] if how == "workers" else []
    result = cli("run", lenient, strict, *options, "--out", "run")
    if how == "resumed":
        for path in (Path("run/examples.json"), *Path("run/examples").iterdir()):
            path.unlink()
        Path("run/run.json").write_text(json.dumps(dx.Run("run").info | {"complete": False}))
        Path("run/findings.jsonl").write_text(Path("run/findings.jsonl").read_text().split("\n")[0])
        result = cli("resume", "run")
    assert "is worse than b.onnx under exposure (brighter) at 1 stop." in result.out
    [example] = json.loads(Path("run/examples.json").read_text())
    seed, found = (np.asarray(Image.open(f"run/{example[key]}")) for key in ("seed_file", "file"))
    assert (seed == seeds[example["seed"], ..., 0]).all()
    assert np.abs(found - (seed * 2 ** (1 / 2.2)).clip(0, 255)).max() <= 0.501
    for name, listed in zip((lenient, strict), example["answers"], strict=True):
        session = onnxruntime.InferenceSession(name)
        feed = {session.get_inputs()[0].name: found[None, ..., None].astype("float32")}
        assert str(session.run(None, feed)[0].argmax()) == listed
    assert (example["label"], example["answers"]) == ("0", ["0", "1"])
    assert str(Path("run", example["file"])) in result.out
    assert 'alt="1 stop"' in Path("run/report.html").read_text()


def test_gains_are_named_and_one_model_gets_an_example(cli):
    np.save("seeds.npy", ramps(12))
    np.save("labels.npy", np.zeros(12, int))
    strict, lenient, *options = write_judges()
    options += ["--seeds", "seeds.npy", "--constraint", "exposure"]
    result = cli("run", strict, lenient, *options, "--labels", "labels.npy")
    assert "b.onnx is better than a.onnx under exposure (brighter) at 1 stop." in result.out
    [example] = json.loads(cli("run", strict, *options, "--json").out)["examples"]
    assert (example["seed_answers"], example["answers"]) == (["0"], ["1"])
