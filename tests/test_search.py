"""The loop and the gate, mostly on models whose answers can be worked out by hand."""

import json

import numpy as np
import pytest
from PIL import Image

import deepxplore as dx
from helpers import brightness_judge, keras, linear, ramps


def search(levels, seeds, **options):
    options.setdefault("method", dx.DeepXplore(lambda1=1, lambda2=0, target=0))
    return dx.explore(
        [brightness_judge(level) for level in levels], seeds, preprocess="none", **options
    )


def test_the_first_step_past_the_targets_boundary_is_the_finding():
    run = search([125, 175, 185], ramps())
    assert run.counts == {"seeds": 4, "already_disagreed": 0, "found": 4, "not_found": 0}
    for finding in run:
        assert (finding.outputs, finding.dissenter, finding.iterations) == ([1, 0, 0], 0, 3)
        assert finding.distance == {"l0": 64, "l1": 64 * 30, "l2": 8 * 30, "linf": 30}
        saved = np.asarray(Image.open(run.folder / finding.file))
        assert (saved == ramps()[finding.seed, ..., 0] + 30).all()


def test_a_tie_is_not_a_finding():
    assert {finding.distance["linf"] for finding in search([120, 175], ramps())} == {30}


def test_seeds_that_already_disagree_are_kept_apart():
    run = search([90, 175], ramps())
    assert run.counts == {"seeds": 4, "already_disagreed": 4, "found": 0, "not_found": 0}
    assert len(list((run.folder / "already_disagreed").iterdir())) == 4


@pytest.mark.parametrize(
    ("levels", "iterations", "reason"),
    [([125, 175], 2, "iterations spent"), ([252, 400], 50, "washed out")],
)
def test_failures_give_their_reason(levels, iterations, reason):
    run = search(levels, ramps(), method=dx.DeepXplore(1, 0, target=0, iterations=iterations))
    assert [row["reason"] for row in run.rows("not_found")] == [reason] * 4


def test_a_flat_gradient_is_named():
    constant = linear(np.zeros((64, 2)), [1, 0], "softmax", (8, 8, 1))
    run = dx.explore([constant] * 2, ramps(), preprocess="none", method=dx.DeepXplore(lambda2=0))
    assert {row["reason"] for row in run.rows("not_found")} == {"flat gradient"}


def test_a_saturated_probability_still_has_a_gradient():
    # A lead of 40 in the logits: the probability is exactly 1 in float32.
    models = [
        linear(np.tile([0, 1 / 64], (64, 1)), [0, -b], "softmax", (8, 8, 1)) for b in (145, 175)
    ]
    run = dx.explore(models, ramps(), preprocess="none", method=dx.DeepXplore(lambda2=0, target=0))
    assert [finding.distance["linf"] for finding in run] == [50] * 4


def test_coverage_scales_the_layer_and_then_averages_each_channel():
    model = keras.Sequential([keras.Input((1, 2, 2)), keras.layers.ReLU(), keras.layers.Flatten()])
    inputs = np.float32([[[[2, 4], [10, 6]]], [[[3, 3], [3, 3]]]])
    values = dx.load_model(model).neurons.measure(inputs, scaled=True)[1]
    assert values.tolist() == [[0.5, 0.375], [0, 0]]


def test_the_coverage_term_raises_an_uncovered_neuron():
    # The outputs ignore the input, so only the hidden neuron can move the image.
    hidden, head = keras.layers.Dense(1), keras.layers.Dense(2)
    model = keras.Sequential([keras.Input((8, 8, 1)), keras.layers.Flatten(), hidden, head])
    model.set_weights([np.ones((64, 1)), np.zeros(1), np.zeros((1, 2)), np.array([1.0, 0])])
    models = [dx.load_model(model, preprocess="none", exclude_layers=[head.name]) for _ in range(2)]
    run = dx.explore(models, ramps(), method=dx.DeepXplore(lambda2=1))
    assert {(row["reason"], row["iterations"]) for row in run.rows("not_found")} == {
        ("washed out", 18)
    }


@pytest.mark.parametrize("constraint", ["lighting", "occlusion", "blackout"])
@pytest.mark.slow
def test_the_same_seed_gives_the_same_findings_and_they_replay(lenets, digits, constraint):
    images = digits.load(range(100)).astype("uint8")
    original = images.copy()
    options = {"constraint": constraint, "method": "deepxplore", "batch_size": 16, "report": False}
    first, second, other = (dx.explore(lenets, images, seed=seed, **options) for seed in (1, 1, 2))
    assert first.findings and first.findings == second.findings != other.findings
    assert (first.inputs() == second.inputs()).all() and (images == original).all()
    visits = [
        row["seed"]
        for status in ("found", "not_found", "already_disagreed")
        for row in first.rows(status)
    ]
    assert sorted(visits) == list(range(100))
    for finding, image in zip(first, first.inputs(), strict=True):
        assert [int(np.argmax(m.network(image[None] / 255))) for m in lenets] == finding.outputs
    assert dx.replay(first, lenets).ok


@pytest.mark.slow
def test_nothing_is_traced_again_for_new_seeds_or_batch_sizes(digits, monkeypatch):
    models = dx.load_dataset("mnist").models()
    dx.explore(models, digits, max_seeds=3, method="deepxplore", report=False)
    for model in models:
        monkeypatch.setattr(model.network, "call", None)
    run = dx.explore(models, digits, batch_size=37, method="deepxplore", report=False)
    assert run.counts["found"] > 10


def test_a_coverage_goal_stops_the_run(lenets, digits):
    run = dx.explore(lenets, digits, constraint="occlusion", coverage_goal=0.5, batch_size=8)
    assert run.complete and run.info["stopped"] == "coverage goal reached"
    assert 0 < run.counts["found"] <= run.counts["seeds"] < 100
    for entry in run.coverage["models"]:
        assert (
            entry["with_findings"]["covered"]
            >= entry["findings"]["covered"]
            >= entry["seeds"]["total"] / 2
        )


@pytest.mark.parametrize("damage", ["restored", "one pixel", "missing", "answers"])
def test_replay_notices_a_damaged_finding(damage):
    run = search([125, 175], ramps())
    path, journal = run.folder / run.findings[1].file, run.folder / "findings.jsonl"
    pixels = np.array(Image.open(path))
    if damage == "missing":
        path.unlink()
    elif damage == "answers":
        rows = [json.loads(line) for line in journal.read_text().splitlines()]
        rows[1]["outputs"] = [0, 1]
        journal.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        pixels[0, 0] += damage == "one pixel"
        Image.fromarray(pixels - 30 * np.uint8(damage == "restored")).save(path)
    result = dx.replay(run.folder, [brightness_judge(125), brightness_judge(175)])
    assert not result.ok and result.confirmed == [0, 2, 3]
