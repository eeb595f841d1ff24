import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import deepxplore as dx
from helpers import assert_refused, linear
from samples.peer_criteria import peer_criteria

LAYERS = {"first": 3, "second": 2}
# Every neuron has the range [0, 4] and a deviation of 2, except the last, which is constant.
PROFILE = dx.Profile.of([np.array([[0, 0, 0, 0, 1], [4, 4, 4, 4, 1]])], LAYERS)
CRITERIA = {
    "nc": dx.NeuronCoverage(1, scaled=False),
    "kmnc": dx.KMNC(PROFILE, 4),
    "nbc": dx.NBC(PROFILE),
    "snac": dx.SNAC(PROFILE),
    "tknc": dx.TKNC(2),
    "tknp": dx.TKNP(1),
}


def measured(criterion, *batches, layers=LAYERS):
    started = criterion.start(layers)
    for batch in batches:
        started.update(np.array(batch, "float32"))
    return started.result()


@pytest.mark.parametrize(
    ("criterion", "rows", "by_layer", "total"),
    [
        # The minimum and the maximum lie inside the range; a boundary belongs to the upper part.
        (dx.KMNC(PROFILE, 4), [[0, 4, 1, -1, 1], [0.9, 3, 0.9, 5, 2]], [4, 1], 20),
        (dx.NBC(PROFILE), [[0, 4, -1, 5, 1], [0, 4, 5, 5, 0]], [2, 2], 10),
        (dx.SNAC(PROFILE), [[4, 4.1, -9, 5, 1]], [1, 1], 5),
        (dx.SNAC(PROFILE, margin=0.5), [[5, 5.1, 0, 0, 1.1]], [1, 1], 5),
        (dx.NBC(PROFILE, margin=1), [[-2, -2.1, 6.1, 6, 1]], [2, 0], 10),
        (dx.TKNC(1), [[1, 3, 2, 0, 0], [1, 3, 3, 0, -1]], [1, 1], 5),
        (dx.TKNC(9), [[1, 2, 3, 4, 5]], [3, 2], 5),
        # Patterns are sets: the order within the top two does not matter.
        (dx.TKNP(2), [[3, 2, 1, 0, 1], [2, 3, 1, 1, 0], [1, 2, 3, 1, 0]], [2, 1], None),
        (dx.NeuronCoverage(2, scaled=False), [[2, 2.1, -3, 9, 0]], [1, 1], 5),
    ],
)
def test_by_hand(criterion, rows, by_layer, total):
    result = measured(criterion, rows)
    assert [layer["covered"] for layer in result.layers.values()] == by_layer
    assert (result.covered, result.total) == (sum(by_layer) if total else 2, total)


@pytest.mark.parametrize(("k", "margin", "top"), [(10, 0, 1), (1000, 0.5, 3)])
def test_against_dnn_tip_on_a_lenets_activations(lenets, digits, k, margin, top):
    model, profile = lenets[2], dx.profile(lenets[2], digits.select(range(0, 100, 2)))
    values = model.neurons.measure(digits.load(range(1, 100, 2)))[1]
    layers = np.split(values, np.cumsum(list(model.neurons.layers().values()))[:-1], axis=1)
    ours = [dx.KMNC(profile, k), dx.NBC(profile, margin), dx.SNAC(profile, margin), dx.TKNC(top)]
    peers = peer_criteria(
        profile.low.astype("float32"),
        profile.high.astype("float32"),
        profile.deviation,
        k,
        margin,
        top,
    )
    for mine, peer in zip(ours, peers, strict=True):
        result, expected = (
            measured(mine, values, layers=model.neurons.layers()),
            peer(layers)[1].any(axis=0),
        )
        # Moving the bounds shifts a section's edge by one float, so sections are compared by count.
        assert (
            result.covered == pytest.approx(expected.sum(), abs=2 * (mine.name == "kmnc"))
            and result.covered
        )
        assert mine.name == "kmnc" or (result.state.covered.ravel() == expected.ravel()).all()


@pytest.mark.parametrize("name", CRITERIA)
@given(seed=st.integers(0, 2**32), count=st.integers(2, 20), parts=st.integers(1, 6))
def test_monotone_and_independent_of_order_batches_and_merging(name, seed, count, parts):
    rng, criterion = np.random.default_rng(seed), CRITERIA[name]
    rows = rng.integers(-2, 7, (count, 5))  # Whole numbers, for many ties.
    whole, batches = (
        measured(criterion, rows),
        np.array_split(rng.permutation(rows), min(parts, count)),
    )
    first, *others = (measured(criterion, batch) for batch in batches)
    assert whole == measured(criterion, *batches) == first.merge(*others)
    growing = [measured(criterion, rows[: n + 1]).covered for n in range(count)]
    assert growing == sorted(growing)


@given(seed=st.integers(0, 2**32), parts=st.integers(1, 9))
def test_a_streamed_profile_equals_numpys_statistics(seed, parts):
    values = np.random.default_rng(seed).normal(1e6, 2, (30, 5))
    profile = dx.Profile.of(np.array_split(values, parts), LAYERS)
    assert (profile.low == values.min(axis=0)).all() and (profile.high == values.max(axis=0)).all()
    np.testing.assert_allclose(profile.deviation, values.std(axis=0), rtol=1e-7)


def test_granularity(lenets, digits):
    totals = [
        dx.coverage(lenets[0], digits, dx.TKNC(granularity=g)).layers["block1_conv1"]["total"]
        for g in ("channel", "position")
    ]
    assert totals == [4, 3136]


@pytest.fixture
def profiled(cli):
    linear(np.eye(2), [0, 0]).save("m.keras")
    for name, rows in {"train": [[0, 0], [4, 8]], "a": [[5, 1.5]], "b": [[1, -1.5]]}.items():
        np.save(name, np.array(rows, float))
    assert cli("profile", "m.keras", "--inputs", "train.npy", "--out", "m.profile").status == 0
    return "coverage", "m.keras", "--inputs", "a.npy", "--profile", "m.profile"


def test_the_commands(cli, profiled):
    result = json.loads(cli(*profiled, "--inputs", "b.npy", "--criterion", "all", "--json").out)
    covered = {
        entry["criterion"]: (entry["covered"], entry["total"]) for entry in result["criteria"]
    }
    assert covered == {
        "nc": (1, 2),
        "kmnc": (2, 2000),
        "nbc": (2, 4),
        "snac": (1, 2),
        "tknc": (1, 2),
        "tknp": (1, None),
    }
    assert "cut into 4;" in cli(*profiled, "--criterion", "kmnc", "--k", 4).out


def test_profiles_that_are_refused(cli, profiled):
    words = [*profiled, "--criterion", "snac"]
    assert_refused(cli(*words[:4], *words[6:]), "deepxplore profile")
    assert_refused(cli(*words, "--preprocess", "unit"), "preprocessing none, not unit")
    assert_refused(cli(*words, "--threshold", 0.5), "does not use --threshold")
    linear(np.eye(2), [0, 1]).save("m.keras")
    assert_refused(cli(*words), "m.profile does not belong")
    with np.load("m.profile") as stored:
        arrays = dict(stored)
    for change, message in (
        ({"header": '{"format": 2}'}, "Upgrade"),
        ({"low": np.array([{}])}, "cannot be read"),
    ):
        with Path("m.profile").open("wb") as file:
            np.savez(file, **arrays | change)
        assert_refused(cli(*words), message)


def test_criteria_guide_the_search_and_dead_targets_are_dropped():
    class NearSeven(dx.Criterion):
        def hits(self, values):
            return (abs(values - 7) < 0.5).any(axis=0)

        def goals(self):
            return np.array(7.0)

    # Both say class 0 at first, and only the second changes its mind, from 6.5. With λ1 = 0 and
    # a first model that ignores the input, nothing but the criterion leads there.
    first, second = linear([[0, 0]], [1, 0]), linear([[0, 1]], [6.5, 0])
    options = {"constraint": dx.Features({"0": {"range": [0, 20]}}), "criterion": NearSeven()}
    options["output"] = "logits"
    seeds = np.linspace(0, 1, 40)[:, None]
    idle, guided = (
        dx.explore([first, second], seeds, method=dx.DeepXplore(0, w, 1, target=1), **options)
        for w in (0, 1)
    )
    assert idle.counts["found"] == 0 < guided.counts["found"]
    assert [entry["with_findings"]["covered"] for entry in guided.coverage["models"]] == [0, 1]
    assert guided.coverage["models"][0]["abandoned_targets"] == 2
    assert [
        list(layers.values())
        for layers in json.loads((guided.folder / "uncovered.json").read_text()).values()
    ] == [[[0, 1]], [[0]]]


def test_a_released_profile_of_a_function_is_held_to_its_layers_and_preprocessing():
    released = dx.Profile.of([np.ones((1, 5))], LAYERS, model_hash="ab12")
    released.check("f", "fn:cd34", "none")
    with pytest.raises(dx.InputError, match="preprocessing none, not unit"):
        released.check("f", "fn:cd34", "unit")
    with pytest.raises(dx.InputError, match="other layers"):
        dx.SNAC(released).start({"first": 5})
    with pytest.raises(dx.InputError, match="other weights"):
        dx.Profile.of([np.ones((1, 5))], LAYERS, model_hash="fn:ab12").check("f", "fn:cd34", "none")
