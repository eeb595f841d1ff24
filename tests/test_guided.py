"""The guided search, shrinking, and the random control."""

import numpy as np
import pandas as pd
import pytest

import deepxplore as dx
from helpers import brightness_judge, keras, linear, ramps

pytestmark = pytest.mark.slow


def judges(*levels):
    return [dx.load_model(brightness_judge(level), preprocess="none") for level in levels]


@pytest.mark.parametrize(
    ("levels", "offset"),
    [((125.5, 175), 26), ((60.5, 20), -40), ((140.5, 141.5), 41)],
)
def test_lighting_finds_the_least_offset_even_in_a_narrow_band(levels, offset):
    run = dx.explore(judges(*levels), ramps())
    assert run.counts["found"] == 4 and (run.inputs() - run.seeds() == offset).all()


def test_the_walk_turns_back_when_all_models_cross_together():
    run = dx.explore(judges(110, 110.3), ramps(), constraint="linf", shrink=False)
    means = run.inputs().mean(axis=(1, 2, 3))
    assert len(means) == 4 and ((means > 110) & (means < 110.3)).all()


def test_seeds_beyond_the_budget_are_given_up_at_once():
    run = dx.explore(judges(150, 175), ramps(), constraint=dx.Linf(epsilon=5))
    assert {(row["reason"], row["iterations"] <= 2) for row in run.rows("not_found")} == {
        ("out of reach", True)
    }


def test_shrinking_leaves_the_one_feature_that_is_needed():
    models = [linear([[0, 0.1], [0, 1], [0, 0.1]], [0, -level], "softmax") for level in (4.9, 99)]
    rules = {name: {"range": [0, 9]} for name in "abc"}
    seeds = pd.DataFrame({"a": [1] * 8, "b": 1, "c": 1})
    run = dx.explore(models, seeds, method="random", constraint=dx.Features(rules))
    assert run.inputs().tolist() == [[1, 5, 1]] * 8


def test_shrinking_leaves_the_fewest_patches():
    # One black 4x4 patch lowers the mean to 75, so a second is needed to get below 74.5.
    seeds = np.full((6, 8, 8, 1), 100, "uint8")
    options = {"constraint": dx.Blackout(4), "method": "random"}
    run = dx.explore(judges(74.5, 1), seeds, **options)
    assert run.counts["found"] == 6 and all(16 < finding.distance["l0"] <= 32 for finding in run)


@pytest.mark.parametrize("constraint", ["occlusion", "blackout", "linf"])
def test_shrunk_findings_are_smaller_and_still_replay(lenets, digits, constraint):
    runs = [
        dx.explore(
            lenets, digits, constraint=constraint, method="deepxplore", max_seeds=30, shrink=s
        )
        for s in (False, True)
    ]
    whole, shrunk = ({f.seed: f.distance["l1"] for f in run} for run in runs)
    both = whole.keys() & shrunk.keys()
    assert both and sum(shrunk[seed] for seed in both) < sum(whole[seed] for seed in both)
    assert dx.replay(runs[1], lenets).ok


@pytest.mark.parametrize("method", ["guided", "deepxplore", "random"])
def test_a_users_own_constraint_and_oracle(method):
    class TopHalf(dx.Constraint):
        def project(self, seeds, inputs):
            inputs[:, 4:] = seeds[:, 4:]
            return inputs

    class FirstIsHigher(dx.Oracle):
        def margin(self, scores):
            return scores[0, :, 0] - scores[1, :, 0] - 8

    models = [
        linear(np.full((64, 1), slope / 64), [-100 * slope], shape=(8, 8, 1)) for slope in (2, 1)
    ]
    parts = {"constraint": TopHalf(), "oracle": FirstIsHigher()}
    run = dx.explore(models, ramps(12), preprocess="none", method=method, **parts)
    change = run.inputs() - run.seeds()
    assert len(change) and not change[:, 4:].any() and (change.mean(axis=(1, 2, 3)) > 8).all()
    assert dx.replay(run, models, **parts).ok


def test_a_one_hot_group_switches_as_a_whole():
    models = [linear([[0, 0], [0, 0.5], [0, gain]], [0, -1], "softmax") for gain in (2, 0)]
    seeds = pd.DataFrame({"red": [1, 0], "green": [0, 1], "blue": [0, 0]})
    run = dx.explore(
        models, seeds, constraint=dx.Features({name: {"group": "g"} for name in seeds})
    )
    assert run.inputs().tolist() == [[0, 0, 1]] * 2


def test_a_model_against_itself_gives_nothing_and_says_so(cli, lenets, digits):
    lenets[2].network.save("m.keras")
    np.save("seeds.npy", digits.load(range(20)))
    result = cli(
        "run",
        "m.keras",
        "m.keras",
        "--seeds",
        "seeds.npy",
        "--preprocess",
        "unit",
        "--constraint",
        "linf",
    )
    assert result.status == 0 and "No findings" in result.out and "identical" in result.out


def test_a_model_that_rounds_its_input_is_searched_without_gradients():
    def rounding(level):
        inputs = keras.Input((8, 8, 1))
        return keras.Model(inputs, brightness_judge(level)(keras.ops.round(inputs)))

    models = [rounding(104), rounding(175)]
    assert dx.explore(models, ramps(), preprocess="none", constraint="linf").counts["found"] == 4
    with pytest.raises(dx.InputError, match="--method guided"):
        dx.explore(models, ramps(), preprocess="none", method="deepxplore")


@pytest.mark.parametrize(
    ("constraint", "least"), [("lighting", 0.92), ("occlusion", 0.97), ("blackout", 0.95)]
)
def test_yield_with_the_authors_weights(authors_lenets, test_digits, constraint, least):
    seeds = test_digits.select(range(1000))
    counts = dx.explore(
        authors_lenets, seeds, constraint=constraint, shrink=False, report=False
    ).counts
    assert counts["found"] >= least * (counts["found"] + counts["not_found"])
