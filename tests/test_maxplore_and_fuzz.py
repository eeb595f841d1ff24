from pathlib import Path

import numpy as np
import pytest

import deepxplore as dx
from deepxplore.methods.fuzz import Corpus
from helpers import assert_refused, keras, linear
from samples.planted_nan import model_with_planted_nan, nan_seeds

METHODS = ["one-maxplore", "topk-maxplore", "multi-topk-maxplore"]


def small_network(seed):
    keras.utils.set_random_seed(seed)
    convolution = keras.layers.Conv2D(3, 3, activation="relu", name="conv")
    head = keras.layers.Dense(2, bias_initializer=keras.initializers.Constant([1.0, 0]))
    return keras.Sequential([keras.Input((6, 6, 3)), convolution, keras.layers.Flatten(), head])


def assert_snac_rose(cli, run):
    [entry] = run.coverage["models"]
    assert (
        entry["criterion"] == "snac"
        and entry["with_findings"]["covered"] > entry["seeds"]["covered"]
    )
    assert cli("replay", run.folder).status == 0


@pytest.mark.parametrize("method", METHODS)
def test_maxplore_on_mnist(cli, method):
    layer = ["--layer", "block2_conv1"] * (method == "one-maxplore")
    assert (
        cli(
            "run",
            "--dataset",
            "mnist",
            "--method",
            method,
            "--max-seeds",
            1 if layer else 10,
            *layer,
            "--out",
            "run",
        ).status
        == 0
    )
    run = dx.Run("run")
    assert run.counts["seeds"] == {"one": 2352, "topk": 40, "multi": 160}[method.partition("-")[0]]
    assert_snac_rose(cli, run)


@pytest.mark.parametrize("method", METHODS)
def test_maxplore_on_a_users_own_model(cli, method):
    networks, images = (
        [small_network(1), small_network(2)],
        np.random.default_rng(0).integers(90, 150, size=(60, 6, 6, 3), dtype="uint8"),
    )
    files = ["a.keras", "b.keras"][: 1 + method.startswith("multi")]
    for network, file in zip(networks, files, strict=False):
        network.save(file)
    np.save("train.npy", images[:50])
    np.save("seeds.npy", images[50:])
    unit = "--preprocess", "unit"
    cli(
        "profile",
        "a.keras",
        "--inputs",
        "train.npy",
        *unit,
        "--granularity",
        "position",
        "--out",
        "p",
    )
    result = cli(
        "run",
        *files,
        "--seeds",
        "seeds.npy",
        *unit,
        "--method",
        method,
        "--profile",
        "p",
        "--out",
        "run",
    )
    run = dx.Run("run")
    assert_snac_rose(cli, run)
    if len(files) == 1:
        assert "new activation range" in result.out
        convolve = networks[0].get_layer("conv")
        highest = np.max(convolve(images[:50] / 255), axis=0).ravel()
        for finding, image in zip(run, run.inputs(), strict=True):
            assert (finding.kind, finding.dissenter) == ("new_range", None)
            assert (np.ravel(convolve(image[None] / 255)) > highest)[finding.extra["neurons"]].any()


def test_maxplore_needs_a_convolution(cli):
    linear(np.eye(2), [0, 0]).save("m.keras")
    np.save("seeds.npy", np.eye(2) * 9)
    assert_refused(
        cli("run", "m.keras", "--seeds", "seeds.npy", "--method", "one-maxplore"),
        "needs a convolution",
    )


def test_the_corpus_keeps_only_what_is_new_and_prefers_the_recent():
    corpus = Corpus(np.zeros(1), np.zeros(2))
    offered = [
        corpus.offer(np.array([n]), np.array(v), 1.0)
        for n, v in enumerate([(1, 0), (1, 1), (1, 1.5)], 1)
    ]
    assert offered == [False, True, False]
    for n in range(10, 30):
        corpus.offer(np.array([n]), np.array([n, n]), 1.0)
    rng = np.random.default_rng(0)
    drawn = np.concatenate([corpus.draw(rng) for _ in range(300)])
    assert (drawn >= 27).mean() > 0.6 and drawn.min() == 0


def test_the_fuzzer_finds_a_planted_nan_that_random_misses(cli):
    network = model_with_planted_nan()
    network.save("m.keras")
    np.save("seeds.npy", nan_seeds(100))
    for method in ("fuzz", "random"):
        options = "--oracle", "nonfinite", "--epsilon", 1, "--iterations", 500, "--method", method
        assert cli("run", "m.keras", "--seeds", "seeds.npy", *options, "--out", method).status == 0
    run = dx.Run("fuzz")
    assert run.counts["found"] > dx.Run("random").counts["found"]
    assert not np.isfinite(network(run.inputs())).any() and np.isfinite(network(run.seeds())).all()
    assert (
        cli("replay", "fuzz").status == 0 and "NaN" not in Path("fuzz/findings.jsonl").read_text()
    )
