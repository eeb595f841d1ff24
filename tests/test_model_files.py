"""Every form of model file gives the answers of the model that was saved."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import deepxplore as dx
from deepxplore.models.adapters.engines.tensorflow import tf
from helpers import assert_refused, brightness_judge, keras, linear, ramps

ROWS = np.float32([[1, 2], [-3, 0.5]])
KERNEL, BIAS = [[1, 0, -1], [2, 1, 0]], [0, 0.5, 1]
LOGITS = np.array([[5, 2.5, 0], [-2, 1, 4]])
BUILDER = """
import keras, numpy as np
def build():
    layers = [keras.layers.Flatten(), keras.layers.Dense(3, "softmax")]
    return keras.Sequential([keras.Input((2,)), *layers])
def trained():
    model = build()
    model.set_weights([np.array([[1, 0, -1], [2, 1, 0]]), np.array([0, 0.5, 1])])
    return model
"""


def assert_right(model):
    slope = model.gradients.of(ROWS, dx.Objective(np.array([[1, -1, 0]] * 2)))
    np.testing.assert_allclose(
        slope.scores - slope.scores[:, :1], LOGITS - LOGITS[:, :1], atol=1e-5
    )
    np.testing.assert_allclose(slope.gradient, [[1, 1]] * 2, atol=1e-5)
    assert model.spec.output == "softmax"


@pytest.mark.parametrize(
    "source",
    [
        "m.keras",
        "m.h5",
        "m.json",
        "m.json+m.weights.h5",
        "saved",
        "made:trained",
        "made.py:build+m.weights.h5",
    ],
)
def test_forms(source):
    network = linear(KERNEL, BIAS, "softmax")
    network.save("m.keras")
    network.save("m.h5")
    network.save_weights("m.weights.h5")
    Path("m.json").write_text(network.to_json())
    Path("made.py").write_text(BUILDER)
    if source == "saved":
        network.export("saved", verbose=False)
    assert_right(dx.load_model(source))


def test_a_saved_model_with_a_fixed_batch_size():
    linear(KERNEL, BIAS, "softmax").export(
        "saved", input_signature=[tf.TensorSpec((1, 2))], verbose=False
    )
    assert_right(dx.load_model("saved"))


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("keras2/lenet1_functional.h5", "lenet1"),
        ("keras2/lenet4_sequential.h5", "lenet4"),
        ("keras2/lenet1_architecture.json+{}/weights/mnist/Model1.h5", "lenet1"),
    ],
)
def test_files_written_by_keras_2(shared, test_digits, source, name):
    reference = json.loads((shared / "reference/mnist.json").read_text())
    model = dx.load_model(
        f"{shared}/reference/" + source.format(shared / "reference"), preprocess="unit"
    )
    np.testing.assert_allclose(
        model.scores(test_digits.load([0]))[0], reference["logits_of_test_0"][name], atol=1e-4
    )


def test_the_leftover_groups_argument():
    network = keras.Sequential(
        [keras.Input((4, 4, 2)), keras.layers.DepthwiseConv2D(4), keras.layers.Flatten()]
    )
    network.save("old.h5")
    with h5py.File("old.h5", "r+") as file:
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"][1]["config"]["groups"] = 1
        file.attrs["model_config"] = json.dumps(config)
    inputs = np.ones((1, 4, 4, 2), "float32")
    np.testing.assert_allclose(dx.load_model("old.h5").scores(inputs), network(inputs), atol=1e-5)


@pytest.mark.parametrize("name", ["code.keras", "code.h5"])
def test_lambda_layers_need_the_flag(name):
    keras.Sequential([keras.Input((2,)), keras.layers.Lambda(lambda x: 2 * x, (2,))]).save(name)
    with pytest.raises(dx.InputError, match="--allow-code"):
        dx.load_model(name)
    assert (dx.load_model(name, allow_code=True).scores(ROWS) == 2 * ROWS).all()


def test_a_saved_model_that_writes_files_needs_the_flag():
    @tf.function(input_signature=[tf.TensorSpec((None, 2))])
    def serve(rows):
        tf.io.write_file("written", "x")
        return rows

    tf.saved_model.save(tf.Module(), "saved", serve)
    with pytest.raises(dx.InputError, match="WriteFile"):
        dx.load_model("saved")


def test_the_saved_loss_tells_regression_from_logits():
    network = linear(KERNEL, BIAS)
    network.compile("sgd", "mse")
    network.save("m.keras")
    model = dx.load_model("m.keras")
    model.scores(ROWS)
    assert model.spec.output == "regression"


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("m.weights.h5", ["weights but no architecture", "module:function+m.weights.h5"]),
        ("alone.json", ["no weights"]),
        ("cut.keras", ["cut.keras cannot be read"]),
        ("m.pkl", ["pickle"]),
        ("missing.keras", ["missing.keras does not exist"]),
        ("nowhere:build", ["No module named"]),
        ("custom.keras", ["Doubler", "module:function"]),
        ("wide.keras", ["wide.keras", "(9, 9, 1)", "(8, 8, 1)"]),
        ("three.keras", ["three.keras", "(2,)", "(3,)"]),
    ],
)
def test_what_cannot_be_compared(cli, model, words):
    class Doubler(keras.layers.Layer):
        def call(self, inputs):
            return 2 * inputs

    good = brightness_judge(125)
    good.save("m.keras")
    good.save_weights("m.weights.h5")
    Path("alone.json").write_text(good.to_json())
    Path("cut.keras").write_bytes(Path("m.keras").read_bytes()[:500])
    shutil.copy("m.keras", "m.pkl")
    keras.Sequential([keras.Input((8, 8, 1)), Doubler()]).save("custom.keras")
    brightness_judge(125, (9, 9, 1)).save("wide.keras")
    linear(np.ones((64, 3)), [0, 0, 0], "softmax", (8, 8, 1)).save("three.keras")
    np.save("seeds.npy", ramps())
    assert_refused(
        cli("run", "m.keras", model, "--seeds", "seeds.npy", "--preprocess", "none"), *words
    )
    assert not Path("generated_inputs").exists()


def test_replay_runs_a_builder_only_with_the_flag(cli):
    Path("made.py").write_text(BUILDER)
    linear(KERNEL, [0, 3, 1], "softmax").save("other.keras")
    np.save("seeds.npy", np.random.default_rng(0).normal(0, 3, (20, 2)))
    assert (
        cli("run", "made.py:trained", "other.keras", "--seeds", "seeds.npy", "--out", "run").status
        == 0
    )
    assert_refused(cli("replay", "run"), "--allow-code")
    assert cli("replay", "run", "--allow-code").status == 0
