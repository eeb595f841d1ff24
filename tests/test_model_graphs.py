"""Layers, outputs and preprocessing of models in memory."""

import numpy as np
import pytest

import deepxplore as dx
from helpers import brightness_judge, keras, linear, ramps

layers = keras.layers
ROWS = np.float32([[1, -2], [3, 4]])


def dense(name, factor):
    return layers.Dense(
        2, use_bias=False, kernel_initializer=keras.initializers.Identity(factor), name=name
    )


def neurons(network, inputs=ROWS):
    model = dx.load_model(network)
    values = model.neurons.measure(inputs)[1]
    spans = dx.NeuronCoverage().start(model.neurons.layers()).spans()
    return {path: values[0, span].tolist() for path, span in spans}, model


def test_a_nested_backbone_and_a_shared_layer():
    backbone = keras.Sequential(
        [keras.Input((2,)), dense("inner", 2), layers.ReLU(name="relu")], name="base"
    )
    shared, inputs = dense("twice", 3), keras.Input((2,))
    outputs = shared(layers.Dropout(0.9, name="drop")(shared(backbone(inputs))))
    found, model = neurons(keras.Model(inputs, outputs))
    assert found == {
        "base/inner": [2, -4],
        "base/relu": [2, 0],
        "twice": [6, 0],
        "twice#2": [18, 0],
    }
    assert model.neurons.skipped() == {"drop": "it only passes on or reshapes values"}


def test_a_subclassed_model_with_a_custom_block():
    class Block(layers.Layer):
        def __init__(self):
            super().__init__(name="block")
            self.steps = [dense("step", 2)]

        def call(self, inputs):
            return inputs + self.steps[0](inputs)

    class Network(keras.Model):
        def __init__(self):
            super().__init__()
            self.block, self.head, self.spare = Block(), dense("head", -1), dense("spare", 1)

        def call(self, inputs):
            return keras.ops.softmax(self.head(self.block(inputs)))

    found, model = neurons(Network())
    assert found == {"block/step": [2, -4], "block": [3, -6], "head": [-3, 6]}
    assert model.spec.output == "softmax" and list(model.neurons.skipped()) == ["spare"]


def test_a_sequential_model_that_was_never_called():
    assert neurons(keras.Sequential([dense("only", 2)]))[0] == {"only": [2, -4]}


def test_sequence_layers_are_measured_and_differentiated():
    inputs = keras.Input((5, 2))
    values = layers.TimeDistributed(layers.Dense(4), name="each")(inputs)
    values = layers.MultiHeadAttention(2, 2, name="attend")(values, values)
    network = keras.Model(inputs, layers.Bidirectional(layers.LSTM(3), name="read")(values))
    batch = np.random.default_rng(0).normal(size=(2, 5, 2)).astype("float32")
    model = neurons(network, batch)[1]
    assert model.neurons.layers() == {"each": 4, "attend": 4, "read": 6} and bool(model.gradients)
    gradient = model.gradients.of(batch, dx.Objective(np.ones((2, 6)))).gradient
    change = np.sum(network(batch + 0.01) - network(batch - 0.01), axis=1) / 0.02
    np.testing.assert_allclose(gradient.sum(axis=(1, 2)), change, atol=2e-3)


def test_inference_mode_and_the_model_is_left_as_it_was():
    normal = layers.BatchNormalization()
    network = keras.Sequential(
        [keras.Input((8, 8, 1)), normal, layers.Dropout(0.9), brightness_judge(125)]
    )
    before = network.get_weights(), network.get_config(), set(vars(normal))
    run = dx.explore([network, brightness_judge(175)], ramps(), preprocess="none")
    assert run.counts["found"] == 4
    assert all((a == b).all() for a, b in zip(before[0], network.get_weights(), strict=True))
    assert before[1:] == (network.get_config(), set(vars(normal)))


@pytest.mark.parametrize(
    ("columns", "activation", "kind"),
    [
        (3, "softmax", "softmax"),
        (3, None, "logits"),
        (1, "sigmoid", "sigmoid"),
        (3, "sigmoid", "multilabel"),
        (1, None, "regression"),
    ],
)
def test_outputs_are_inferred_and_scores_never_saturate(columns, activation, kind):
    model = dx.load_model(linear(np.full((2, columns), 100), np.arange(columns), activation))
    scores = model.scores(ROWS)
    assert model.spec.output == kind and scores[:, -1].tolist() == [columns - 101, columns + 699]


@pytest.mark.parametrize(
    ("activation", "columns", "options", "oracle"),
    [
        ("sigmoid", 1, {}, "labels"),
        (None, 1, {"output": "logits"}, "labels"),
        ("sigmoid", 2, {}, "multilabel"),
        (None, 1, {"tolerance": 0.5}, "tolerance"),
    ],
)
@pytest.mark.parametrize("method", ["deepxplore", "guided"])
def test_each_kind_of_output_gives_true_findings(activation, columns, options, oracle, method):
    # On a seed both give -1. The first crosses 0 at an offset of 25, the second at 100.
    models = [
        linear(
            np.full((64, columns), slope / 64), [-1 - 100 * slope] * columns, activation, (8, 8, 1)
        )
        for slope in (0.04, 0.01)
    ]
    run = dx.explore(models, ramps(12), preprocess="none", method=method, **options)
    assert run.info["settings"]["oracle"]["name"] == oracle and run.counts["found"] > 0
    offsets = (run.inputs() - run.seeds()).mean(axis=(1, 2, 3))
    assert (
        (0.03 * abs(offsets) > 0.5).all()
        if oracle == "tolerance"
        else ((offsets > 25) & (offsets < 100)).all()
    )
    assert dx.replay(run, models).ok


@pytest.mark.parametrize("mode", ["tf", "caffe", "torch"])
def test_preprocessing_matches_keras(mode):
    images = np.random.default_rng(0).integers(256, size=(2, 1, 1, 3)).astype("float32")
    model = dx.load_model(linear(np.eye(3), [0, 0, 0], shape=(1, 1, 3)), preprocess=mode)
    expected = keras.applications.imagenet_utils.preprocess_input(images.copy(), mode=mode)
    np.testing.assert_allclose(model.scores(images), expected.reshape(2, 3), atol=1e-4)


def test_preprocessing_per_model_and_a_warning_when_it_is_wrong():
    raw, unit = (
        brightness_judge(90),
        linear(np.tile([0, 1], (64, 1)), [0, -64 * 80 / 255], "softmax", (8, 8, 1)),
    )
    right = dx.explore([raw, unit], ramps(), preprocess=["none", "unit"])
    wrong = dx.explore([raw, unit], ramps(), preprocess="unit")
    assert right.counts["already_disagreed"] == 0 and wrong.counts["already_disagreed"] == 4
    pages = [(run.folder / "report.html").read_text() for run in (right, wrong)]
    assert ["wrong preprocessing or class order" in page for page in pages] == [False, True]


def test_missing_preprocessing_is_asked_for_unless_the_model_rescales():
    with pytest.raises(dx.InputError, match="--preprocess"):
        dx.explore([brightness_judge(125), brightness_judge(175)], ramps())
    models = [
        keras.Sequential([keras.Input((8, 8, 1)), layers.Rescaling(2), brightness_judge(n)])
        for n in (250, 350)
    ]
    assert dx.explore(models, ramps()).counts["found"] > 0


def test_models_of_one_name_can_be_searched_again():
    models = [dx.load_model(brightness_judge(n), preprocess="none", name="m") for n in (125, 175)]
    for _ in range(2):
        run = dx.explore(models, ramps(), method=dx.DeepXplore(target=0))
        assert run.model_names == ["m (0)", "m (1)"] and len(run.coverage["models"]) == 2
