"""The authors' own rule, and the work that the paper's method no longer repeats."""

import json

import numpy as np
import pytest

import deepxplore as dx
from helpers import assert_refused, brightness_judge, keras, ramps

pytestmark = pytest.mark.slow


def iterations(run):
    """By seed: the iteration at which the authors' rule claims it, or None."""
    claimed = {row["seed"]: 0 for row in run.rows("already_disagreed")}
    for row in (*run.rows("found"), *run.rows("not_found")):
        claimed[row["seed"]] = row["iterations"] if "claimed_file" in row else None
    return [claimed[seed] for seed in sorted(claimed)]


def test_it_claims_what_the_authors_program_claims(shared, authors_lenets, test_digits):
    for theirs in json.loads((shared / "reference/released_trajectories.json").read_text())["runs"]:
        method = dx.Released(lambda2=0, step=10, target=theirs["target"], unit=255)
        constraint = {"light": dx.Lighting(), "occl": dx.Occlusion((10, 10))}[theirs["constraint"]]
        seeds = test_digits.select(range(40))
        run = dx.explore(authors_lenets, seeds, method=method, constraint=constraint, report=False)
        assert np.mean(np.equal(iterations(run), theirs["claimed_at_iteration"])) >= 0.95


def test_a_claim_outside_the_range_is_counted_but_is_no_finding():
    """Only a mean above 300 splits these two. Each step adds 10 × 5 to the seeds' 100."""
    models = [brightness_judge(290), brightness_judge(900)]
    method = dx.Released(
        lambda1=2, lambda2=0, step=10, light_gain=5, scores="probabilities", unit=1
    )
    models[0].set_weights([weight / 30 for weight in models[0].get_weights()])
    run = dx.explore(models, ramps(), method=method, preprocess="none", out="run")
    assert run.counts == {
        "seeds": 4,
        "already_disagreed": 0,
        "found": 0,
        "not_found": 4,
        "claimed": 4,
    }
    assert run.info["counts"] == run.counts
    for row in run.rows("not_found"):
        assert 290 < np.load(run.folder / row["claimed_file"]).mean() < 340


@pytest.mark.parametrize("name", ["mnist", "driving", "pdf", "drebin"])
def test_gen_diff_counts_claims_and_keeps_what_is_real(cli, name):
    defaults = dx.load_dataset(name).defaults
    words = ["occlusion", defaults.lambda1, defaults.lambda2, defaults.step or 1, 12, 30, 0]
    result = cli(*words, "--method", "released", "--out", "run", dataset=name)
    counts = dx.Run("run").counts
    assert counts["found"] + counts["already_disagreed"] <= counts["claimed"] > 0
    assert "The authors' rule claims" in result.out
    assert ("The paper reports" in result.out) == (name in ("pdf", "drebin"))  # It used lighting.
    assert dx.replay("run").ok


def test_it_has_no_rule_for_other_constraints(cli):
    words = ["run", "--dataset", "mnist", "--constraint", "linf", "--method", "released"]
    assert_refused(cli(*words), "no linf constraint")


class PlainLighting(dx.Lighting):
    """A subclass takes a gradient at every step."""


class PlainBlackout(dx.Blackout):
    may_stand_still = False


def both_ways(models, seeds, constraints, lambda2, **options):
    method = dx.DeepXplore(lambda2=lambda2, target=0)
    runs = [
        dx.explore(models, seeds, method=method, constraint=constraint, report=False, **options)
        for constraint in constraints
    ]
    return runs, [{(f.seed, f.distance["linf"], f.iterations) for f in run} for run in runs]


@pytest.mark.parametrize(
    "constraints", [(dx.Lighting(), PlainLighting()), (dx.Blackout(), PlainBlackout())]
)
def test_repeated_work_is_saved_with_the_same_findings(lenets, digits, constraints):
    runs, (first, second) = both_ways(lenets, digits, constraints, 0)
    assert len(first & second) >= 0.85 * max(len(first), len(second)) > 10
    assert runs[0].info["model_calls"] < 0.9 * runs[1].info["model_calls"]


def test_offsets_draw_the_same_neurons():
    """Linear layers have exact slopes. At a ReLU's bend, one other turn shifts all later draws."""
    keras.utils.set_random_seed(0)
    models = [brightness_judge(level) for level in (125.5, 175)]
    for at, judge in enumerate(models):
        inputs = keras.Input((8, 8, 1))
        unused = keras.layers.Dense(2, kernel_initializer="zeros")(
            keras.layers.Dense(32)(keras.layers.Flatten()(inputs))
        )
        models[at] = keras.Model(inputs, keras.layers.Add()([judge(inputs), unused]))
    options = {"preprocess": "none", "output": "softmax", "criterion": dx.NeuronCoverage(0.9)}
    _, (first, second) = both_ways(
        models, ramps(30), (dx.Lighting(), PlainLighting()), 1, **options
    )
    assert first == second and len({iterations for *_, iterations in first}) > 3
