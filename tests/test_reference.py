"""Against values that the DeepXplore authors' program computed on TensorFlow 1.3."""

import json

import numpy as np
import pytest

import deepxplore as dx

pytestmark = pytest.mark.slow

NAMES = ("lenet1", "lenet4", "lenet5")


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "reference/mnist.json").read_text())


@pytest.fixture(scope="module")
def images(test_digits):
    return test_digits.load(range(10_000))


def test_accuracy_logits_and_neuron_counts(authors_lenets, test_digits, images, reference):
    scores = np.stack([model.scores(images) for model in authors_lenets])
    for name, model, own in zip(NAMES, authors_lenets, scores, strict=True):
        assert (own.argmax(axis=1) == test_digits.labels).sum() == reference["correct_of_10000"][
            name
        ]
        np.testing.assert_allclose(own[0], reference["logits_of_test_0"][name], atol=1e-4)
        assert sum(model.neurons.layers().values()) == reference["neurons"][name]
    assert (dx.Labels().margin(scores) > 0).sum() == reference["test_inputs_where_models_disagree"]


@pytest.mark.parametrize("index", range(3))
def test_coverage_by_layer(authors_lenets, images, reference, index):
    model = authors_lenets[index]
    values = model.neurons.measure(images, scaled=True)[1]
    for first, by_threshold in reference["covered"][NAMES[index]].items():
        for threshold, expected in by_threshold.items():
            criterion = dx.NeuronCoverage(float(threshold)).start(model.neurons.layers())
            criterion.update(values[: int(first.removeprefix("first_"))])
            found = {path: c["covered"] for path, c in criterion.result().layers.items()}
            assert found == expected, (first, threshold)


@pytest.mark.parametrize("scale", ["probabilities", "logits"])
def test_gradient_of_the_objective(authors_lenets, images, shared, scale):
    image = images[8:9]
    scores = np.stack([model.scores(image) for model in authors_lenets])
    support = dx.Labels().support(scores) if scale == "probabilities" else np.eye(10)[[5]]
    link = "softmax" if scale == "probabilities" else "identity"
    neurons = (("block2_conv1", 3), ("fc1", 10), ("block1_pool1", 2))
    total = 0
    for model, sign, (layer, channel) in zip(authors_lenets, (-1, 1, 1), neurons, strict=True):
        start = dict(dx.NeuronCoverage().start(model.neurons.layers()).spans())[layer].start
        term = np.array([[start + channel]]), np.array([[0.1]]), np.array([[np.inf]])
        total += model.gradients.of(image, dx.Objective(sign * support, link, *term)).gradient
    expected = np.load(shared / "reference/gradient_at_test_8.npz")[scale]
    np.testing.assert_allclose(
        255 * total.ravel(), expected.ravel(), atol=1e-4 * abs(expected).max()
    )


@pytest.mark.parametrize(
    ("constraint", "least"), [("lighting", 0.35), ("occl", 0.6), ("blackout", 0.6)]
)
def test_yield_with_the_authors_weights(cli, shared, constraint, least):
    places = "--data", shared / "data/mnist", "--weights", shared / "reference/weights/mnist"
    words = constraint, 1, 0.1, 10, 500, 50, 0, "-t", 0, *places, "--out", "run"
    assert cli(*words, dataset="mnist").status == 0
    run = dx.Run("run")
    assert run.counts["found"] >= least * (500 - run.counts["already_disagreed"])
    assert (np.ptp(run.inputs(), axis=(1, 2, 3)) >= np.ptp(run.seeds(), axis=(1, 2, 3)) / 4).all()
    assert cli("replay", "run").status == 0


def test_our_weights_reach_the_papers_accuracy(lenets, test_digits, images):
    for model, least in zip(lenets, (0.983, 0.986, 0.989), strict=True):
        assert (model.scores(images).argmax(axis=1) == test_digits.labels).mean() >= least
