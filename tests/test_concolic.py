"""The concolic method, against exhaustive search and the frameworks' own passes."""

import json
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import deepxplore as dx
from deepxplore.models.piecewise.bounds import neuron_bounds
from helpers import assert_refused, keras, linear

pytestmark = pytest.mark.slow

FIRING = dx.NeuronCoverage(granularity="preactivation")
RNG = np.random.default_rng(0)
IMAGES = RNG.integers(256, size=(6, 9, 9, 3)).astype(np.uint8)
SEED = np.array([[100, 140], [120, 90]], np.uint8).reshape(1, 2, 2, 1)


def small(seed):
    """Four pixels, two hidden layers, and neurons that lie near zero on the seed."""
    torch.manual_seed(seed)
    dense = [nn.Linear(4, 8), nn.Linear(8, 8), nn.Linear(8, 3)]
    module = nn.Sequential(nn.Flatten(), dense[0], nn.ReLU(), dense[1], nn.ReLU(), dense[2]).eval()
    for at, layer in enumerate(dense):
        layer.bias.data -= module[: 2 + 2 * at](torch.tensor(SEED / 255).float())[0].data
        layer.bias.data += 0.02 * torch.randn(len(layer.bias)) / (1 + at)
    return module


def sums(module, inputs):
    batch = torch.tensor(inputs / 255).float()
    return np.hstack([module[:end](batch).detach() for end in (2, 4, 6)])


def explore(module, seeds=SEED, constraint=None, criterion="auto", **method):
    options = {"preprocess": "unit", "output": "logits", "layout": "last", "report": False}
    return dx.explore(
        [module],
        seeds,
        method=dx.Concolic(**method),
        constraint=constraint,
        criterion=criterion,
        **options,
    )


def listed(run, name):
    [layers], start, neurons = json.loads((run.folder / name).read_text()).values(), 0, set()
    for layer, counts in run.coverage["models"][0]["seeds"]["layers"].items():
        neurons |= {start + neuron for neuron in layers.get(layer, ())}
        start += counts["total"]
    return neurons


BOX = SEED + np.array([*product(range(-6, 7), repeat=4)]).reshape(-1, 2, 2, 1)
DISTANCE = np.abs(BOX - SEED).max(axis=(1, 2, 3))


@pytest.mark.parametrize("seed", range(6))
def test_the_solvers_distances_are_those_of_exhaustive_search(seed):
    from deepxplore.methods.concolic.solver import nearest

    module = small(seed)
    model = dx.load_model(module, preprocess="unit", output="logits", layout="last")
    model.scores(BOX[:8].astype(np.float32))
    values, [start], solved = sums(module, BOX), sums(module, SEED), 0
    for neuron in np.flatnonzero(start <= 0):
        earlier = neuron // 8 * 8
        held = ((values[:, :earlier] > 0) == (start[:earlier] > 0)).all(axis=1)
        fires, origin = values[:, neuron] > 1e-5, SEED.ravel().astype(float)
        box = (origin - 6, origin + 6, np.ones(4), np.ones(4))
        found = nearest(model.neurons.piecewise().cone(np.array([neuron])), origin, box, 1, 1e-5)
        if found is None:
            assert not (held & (values[:, neuron] > 1e-3)).any()
            continue
        solved += 1
        assert (found == np.rint(found)).all() and sums(module, found[None])[0, neuron] > 0
        # Rounding may leave the pattern, and land nearer. The first layer has none to hold.
        distance = np.abs(found - origin).max()
        assert DISTANCE[fires].min() <= distance <= DISTANCE[fires & held].min(initial=6)
    assert solved


@pytest.mark.parametrize("seed", range(6))
def test_covered_and_unreachable_agree_with_exhaustive_search(seed):
    run = explore(module := small(seed), constraint=dx.Linf(epsilon=6))
    most = sums(module, BOX).max(axis=0)
    never, proved = set(np.flatnonzero(most <= 0)), listed(run, "unreachable.json")
    assert run.complete and proved <= never <= listed(run, "uncovered.json")
    assert listed(run, "uncovered.json") <= set(np.flatnonzero(most < 1e-3))
    # The proofs also hold between the grid's points, where a neuron so near zero may fire.
    assert proved >= set(np.flatnonzero(most < -1e-4)) and proved
    covered = sums(module, SEED)[0] > 0
    for finding, values in zip(run, sums(module, run.inputs()), strict=True):
        assert values[finding.extra["neuron"]] > 0 and not covered[finding.extra["neuron"]]
        assert finding.extra["changes_answer"] == (finding.outputs != finding.seed_outputs)
        covered |= values > 0


def keras_residual():
    keras.utils.set_random_seed(0)
    layers, inputs = keras.layers, keras.Input((9, 9, 3))
    first = layers.Conv2D(4, 3, 2, "same", activation="relu", bias_initializer="normal")(inputs)
    norm = layers.BatchNormalization(beta_initializer="normal", moving_mean_initializer="normal")
    values = layers.LeakyReLU(0.2)(norm(layers.DepthwiseConv2D(3, padding="same")(first)))
    summed = layers.Conv2D(4, 3, padding="same", dilation_rate=2, groups=2)(values) + first
    values = layers.MaxPooling2D(2, padding="same")(layers.ReLU(max_value=0.3)(summed))
    pooled = layers.AveragePooling2D(2, padding="same")(values)
    values = layers.Concatenate()([layers.Flatten()(pooled), layers.GlobalMaxPooling2D()(values)])
    return keras.Model(inputs, layers.Dense(3, "softmax")(layers.Dropout(0.5)(values)))


class TorchResidual(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second = (
            nn.Conv2d(3, 4, 3, 2, 1),
            nn.Conv2d(4, 4, 3, padding="same", groups=2),
        )
        self.norm, self.bend, self.last = nn.BatchNorm2d(4), nn.PReLU(4, -0.2), nn.Linear(4, 3)
        self.norm.running_mean.normal_(0, 0.1)

    def forward(self, batch):
        first = nn.functional.relu(self.norm(self.first(batch)), inplace=True)
        summed = self.second(first)
        summed += first
        values = nn.functional.max_pool2d(self.bend(summed), 3, 2, 1, ceil_mode=True)
        values = nn.functional.relu6(20 * nn.functional.avg_pool2d(values, 2, 1, 1))
        return self.last(values.mean((2, 3)).view(len(batch), -1))


def exported():
    program = torch.export.export(TorchResidual().eval(), (torch.zeros(1, 3, 9, 9),))
    torch.export.save(program, "m.pt2")
    return "m.pt2"


@pytest.mark.parametrize(
    ("build", "sizes"),
    [
        (keras_residual, [100, 100, 100, 3]),
        (lambda: TorchResidual().eval(), [100, 100, 64, 3]),
        (exported, [100, 100, 64, 3]),
    ],
)
def test_no_input_leaves_the_bounds_on_any_kind_of_layer(build, sizes):
    model = dx.load_model(build(), preprocess="torch", output="logits", seeds=IMAGES)
    view = model.neurons.piecewise()
    assert [*view.sizes.values()] == sizes and not view.skipped

    @settings(max_examples=12)
    @given(st.integers(0, 5), st.sampled_from([1, 8, 40, 255]), st.integers(0, 99))
    def holds(at, epsilon, seed):
        low, high = (np.clip(IMAGES[at] + np.float32(way), 0, 255) for way in (-epsilon, epsilon))
        shares = np.random.default_rng(seed).choice([0, 0.5, 1], (24, 9, 9, 3))
        inputs = (low + shares * (high - low)).astype(np.float32)
        values, (least, most) = (
            model.neurons.measure(inputs, "preactivation")[1],
            neuron_bounds(view, low, high),
        )
        np.testing.assert_allclose(view.values(inputs), values, atol=1e-4)
        assert (least <= values).all() and (values <= most).all()

    holds()
    options = {"method": "concolic", "constraint": dx.Linf(epsilon=20), "report": False}
    run = dx.explore([model], IMAGES[:2], **options)
    assert run.findings and listed(run, "unreachable.json") <= listed(run, "uncovered.json")
    assert listed(run, "unreachable.json") and dx.replay(run, [model]).ok
    assert (np.abs(run.inputs() - IMAGES[[finding.seed for finding in run]]) <= 20).all()


def test_sign_sign_coverage_is_what_all_pairs_of_inputs_give():
    module, inputs = small(1), BOX[RNG.permutation(len(BOX))[:500]].astype(np.uint8)
    signs, pairs = sums(module, inputs) > 0, set()
    for first, second in combinations(signs, 2):
        changed = np.flatnonzero(first != second)
        for layer in (0, 1):
            if len(conditions := changed[changed // 8 == layer]) == 1:
                pairs |= {(conditions[0], neuron) for neuron in changed[changed // 8 == layer + 1]}
    model = dx.load_model(module, preprocess="unit", output="logits", layout="last")
    whole = dx.coverage(model, inputs, dx.SignSign())
    halves = [dx.coverage(model, half, dx.SignSign()) for half in np.split(inputs, 2)]
    assert (
        whole.total == 88 and halves[0].merge(halves[1]).covered == whole.covered == len(pairs) > 5
    )
    sampled = dx.coverage(model, inputs, dx.SignSign(16))
    assert (
        sampled.total == 32 and "sample" in sampled.definition and "sample" not in whole.definition
    )


def test_each_sign_sign_test_flips_one_condition_of_its_parent():
    run = explore(module := small(1), constraint=dx.Linf(epsilon=40), criterion=dx.SignSign())
    signs = dict(
        zip(
            [finding.extra["visit"] for finding in run], sums(module, run.inputs()) > 0, strict=True
        )
    )
    signs[None] = sums(module, SEED)[0] > 0
    for extra in (finding.extra for finding in run):
        changed = np.flatnonzero(signs[extra["visit"]] != signs[extra["parent"]])
        assert extra["neuron"] in changed
        assert changed[changed // 8 == extra["condition"] // 8].tolist() == [extra["condition"]]
    assert run.coverage["models"][0]["with_findings"]["covered"] >= len(run.findings) > 10


def test_boundary_tests_leave_the_training_range():
    module, training = small(2), BOX[DISTANCE <= 2].astype(np.uint8)
    model = dx.load_model(module, preprocess="unit", output="logits", layout="last")
    criterion = dx.NBC(dx.profile(model, training, "preactivation"))
    run, known = (
        explore(module, constraint=dx.Linf(epsilon=6), criterion=criterion),
        sums(module, training),
    )
    values, possible = sums(module, run.inputs()), sums(module, BOX)
    passed, passable = (
        (rows.max(axis=0) > known.max(axis=0) + 1e-6).sum()
        + (rows.min(axis=0) < known.min(axis=0) - 1e-6).sum()
        for rows in (values, possible)
    )
    assert passed == run.coverage["models"][0]["with_findings"]["covered"] >= 0.9 * passable


def test_l0_changes_few_values_and_chains_drift():
    module = small(3)
    assert {
        finding.distance["l0"]
        for finding in explore(module, constraint=dx.L0(epsilon=1), norm="l0")
    } == {1}
    run = explore(module, constraint=dx.Linf(epsilon=3), chains=True)
    inputs = dict(zip([finding.extra["visit"] for finding in run], run.inputs(), strict=True)) | {
        None: SEED[0]
    }
    assert all(
        np.abs(inputs[finding.extra["visit"]] - inputs[finding.extra["parent"]]).max() <= 3
        for finding in run
    )
    assert max(finding.distance["linf"] for finding in run) > 3


@pytest.fixture
def words():
    keras.utils.set_random_seed(0)
    layers = [
        keras.layers.Conv2D(8, 3, activation="relu"),
        keras.layers.Conv2D(8, 3, activation="relu"),
    ]
    layers += [keras.layers.Flatten(), keras.layers.Dense(8, "tanh", name="smooth")]
    layers += [keras.layers.Dense(8, "relu"), keras.layers.Dense(3)]
    keras.Sequential([keras.Input((9, 9, 3)), *layers]).save("m.keras")
    np.save("x.npy", IMAGES[:2])
    return ["run", "m.keras", "--seeds", "x.npy", "--preprocess", "unit", "--method", "concolic"]


def test_a_smooth_layer_is_named_and_a_stopped_run_resumes(cli, words):
    result = cli(*words, "--epsilon", 30, "--batch-size", 8, "--time-limit", 0.001, "--out", "run")
    assert "before layer smooth is tested: its tanh" in result.out and not dx.Run("run").complete
    assert "proved unreachable" in cli("resume", "run").out and cli("replay", "run").status == 0
    [entry] = (run := dx.Run("run")).coverage["models"]
    assert run.complete and entry["seeds"]["total"] == 392 + 200 + 8
    both = ["--inputs", "x.npy", "--inputs", "run", "--granularity", "preactivation", "--json"]
    measured = json.loads(cli("coverage", "m.keras", "--preprocess", "unit", *both).out)
    assert measured["covered"] == entry["with_findings"]["covered"] > entry["seeds"]["covered"]
    journal = Path("run/findings.jsonl")
    journal.write_text(journal.read_text().replace('"sign": 1', '"sign": -1', 1))
    assert cli("replay", "run").status == 1


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        (["--constraint", "lighting"], "--constraint linf"),
        (["--criterion", "tknc"], "nc, nbc, snac or ssc"),
        (["--criterion", "ssc", "--norm", "l0"], "Only the solver"),
        (["--norm", "l0", "--epsilon", 2.5], "whole number"),
        (["--workers", 2], "one process"),
    ],
)
def test_mistakes(cli, words, more, expected):
    assert_refused(cli(*words, *more), expected)


def test_the_authors_seed_covers_what_their_log_says(shared, test_digits):
    path = shared / "reference/concolic/mnist_complicated.h5"
    result = dx.coverage(path, test_digits.select([6427]), FIRING, preprocess="unit")
    assert (result.total, round(100 * result.fraction, 2)) == (50_970, 59.51)


def test_a_scaler_with_columns_of_very_different_sizes():
    keras.utils.set_random_seed(0)
    sizes = np.array([1e-3, 1, 1e12])
    rows = RNG.normal(3, 1, (20, 3)) * sizes
    scaler = keras.layers.Normalization(mean=3 * sizes, variance=sizes**2)
    network = keras.Sequential(
        [keras.Input((3,)), scaler, keras.layers.Dense(16, "relu"), keras.layers.Dense(2)]
    )
    run = dx.explore([network], rows, method="concolic", max_seeds=1, output="logits", report=False)
    assert (
        run.coverage["models"][0]["with_findings"]["covered"] >= 16 and dx.replay(run, [network]).ok
    )


@pytest.mark.parametrize("kind", [bool, np.uint8])
def test_a_model_that_first_got_whole_numbers_shows_its_neurons(kind):
    model = dx.load_model(linear([[1, -2], [3, 4]], [0, 1], "relu"), output="regression")
    rows = np.array([[0, 1], [1, 1]], kind)
    model.scores(rows)
    assert model.neurons.piecewise().values(rows.astype("float32")).tolist() == [[3, 5], [4, 3]]
