"""Every adapter gives the scores that the model's own runtime gives, called without us."""

import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import lightgbm
import numpy as np
import onnxruntime
import pytest
import timm
import torch
import xgboost
from ai_edge_litert.interpreter import Interpreter
from PIL import Image
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import deepxplore as dx
from deepxplore.models.adapters import ADAPTERS
from deepxplore.models.adapters.engines.tensorflow import tf
from helpers import keras, shipped
from samples.convert import to_tflite

IMAGES = np.random.default_rng(0).integers(256, size=(5, 32, 32, 3)).astype(np.uint8)
KERNEL = np.random.default_rng(1).normal(0, 0.05, (32 * 32 * 3, 4)).astype(np.float32)
ROWS = np.random.default_rng(2).normal(size=(200, 3))
CLASSES = ROWS.argmax(axis=1)


def unit(pixels):
    return (pixels[None] / 255).astype(np.float32)


def first(pixels):
    return torch.from_numpy(unit(pixels)).permute(0, 3, 1, 2).contiguous()


def keras_network():
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Conv2D(4, 3, activation="tanh"), keras.layers.BatchNormalization()]
    layers += [keras.layers.Dropout(0.5), keras.layers.Flatten(), keras.layers.Dense(4)]
    return keras.Sequential([keras.Input((32, 32, 3)), *layers])


def torch_module():
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4), torch.nn.Tanh()]
    return torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(3600, 4)).eval()


# Each gives a source for us, and a function that runs one image as its owner would.
def with_keras():
    keras_network().save("m.keras")
    own = keras.saving.load_model("m.keras")
    return "m.keras", lambda pixels: own.predict_on_batch(unit(pixels))


def with_saved_model():
    keras_network().export("saved", verbose=False)
    own = tf.saved_model.load("saved")
    return "saved", lambda pixels: own.serve(unit(pixels))


def with_tflite():
    own = Interpreter(str(to_tflite(keras_network(), Path("m.tflite"), "float", IMAGES)))
    own.allocate_tensors()

    def run(pixels):
        own.set_tensor(own.get_input_details()[0]["index"], unit(pixels))
        own.invoke()
        return own.get_tensor(own.get_output_details()[0]["index"])

    return "m.tflite", run


def with_onnx():
    torch.onnx.export(
        torch_module(), (first(IMAGES[0]),), "m.onnx", input_names=["x"], dynamo=False
    )
    own = onnxruntime.InferenceSession("m.onnx")
    return "m.onnx", lambda pixels: own.run(None, {"x": first(pixels).numpy()})[0]


def with_torch():
    own = torch_module()
    return torch_module(), lambda pixels: own(first(pixels)).detach()


def with_torch_export():
    torch.export.save(torch.export.export(torch_module(), (first(IMAGES[0]),)), "m.pt2")
    own = torch.export.load("m.pt2").module()
    return "m.pt2", lambda pixels: own(first(pixels)).detach()


def with_timm():
    torch.manual_seed(0)
    own = timm.create_model("test_resnet", num_classes=4).eval()
    own.pretrained_cfg.update(input_size=(3, 24, 24), crop_pct=0.9, interpolation="bicubic")
    timm.models.save_for_hf(own, "published", safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(own))
    return "timm:published", lambda pixels: own(transform(Image.fromarray(pixels))[None]).detach()


def with_jax():
    own = jax.jit(lambda batch: jnp.tanh(batch.reshape(len(batch), -1) @ KERNEL) * 3)
    return own, lambda pixels: own(unit(pixels))


def with_numpy():
    def own(batch):
        return np.tanh(batch.reshape(len(batch), -1) @ KERNEL) * 3

    return own, lambda pixels: own(unit(pixels))


CASES = {
    "Keras": with_keras,
    "SavedModel": with_saved_model,
    "TFLite": with_tflite,
    "Onnx": with_onnx,
    "PyTorch": with_torch,
    "Exported": with_torch_export,
    "Hub": with_timm,
    "JaxFunction": with_jax,
    "Function": with_numpy,
}


def with_xgboost():
    own = xgboost.XGBClassifier(n_estimators=5).fit(ROWS, CLASSES)
    own.save_model("m.ubj")
    return "m.ubj", own.predict_proba


def with_lightgbm():
    own = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(ROWS, CLASSES)
    own.booster_.save_model("m.txt")
    return "m.txt", own.booster_.predict


def with_scikit_learn():
    own = LogisticRegression().fit(ROWS, CLASSES)
    return own, own.predict_proba


TABLE_CASES = {"XGBoost": with_xgboost, "LightGBM": with_lightgbm, "Estimator": with_scikit_learn}


@pytest.mark.parametrize("name", TABLE_CASES)
def test_models_of_tables(name):
    source, native = TABLE_CASES[name]()
    model = dx.load_model(source)
    assert type(model.loaded.adapter).__name__ == name
    for own in (
        model,
        pickle.loads(shipped(model, ROWS))("cpu"),
    ):  # A near tie is widened a little, to decide it.
        np.testing.assert_allclose(softmax(own.scores(ROWS), axis=1), native(ROWS), atol=5e-4)
    assert model.fingerprint() == dx.load_model(source).fingerprint()


@pytest.mark.parametrize(
    "kind",
    [own for own in ADAPTERS if own.__name__ not in TABLE_CASES and not own.space_kind],
    ids=lambda own: own.__name__,
)
def test_scores_gradients_hashes_and_recipes(kind):
    source, native = CASES[kind.__name__]()
    options = {"output": "logits", "preprocess": None if kind.__name__ == "Hub" else "unit"}
    model, images = dx.load_model(source, **options), IMAGES.astype(np.float32)
    assert type(model.loaded.adapter) is kind
    fingerprint = model.fingerprint()
    expected = np.concatenate([np.asarray(native(pixels)) for pixels in IMAGES])
    close = {"atol": 1e-4 * np.abs(expected).max(), "rtol": 0}
    for order in ([0, 1, 2, 3, 4], [3], [4, 4, 0]):
        np.testing.assert_allclose(model.scores(images[order]), expected[order], **close)
    np.testing.assert_allclose(model.scores(images, alone=True), expected, **close)
    np.testing.assert_allclose(model.neurons.measure(images)[0], expected, **close)
    np.testing.assert_allclose(
        pickle.loads(shipped(model, images))("cpu").scores(images), expected, **close
    )
    assert (images == IMAGES).all()
    assert model.fingerprint() == fingerprint == dx.load_model(source, **options).fingerprint()

    assert bool(model.gradients) == (kind.__name__ not in ("TFLite", "Onnx", "Function"))
    if bool(model.gradients):
        slope = model.gradients.of(images, dx.Objective(np.tile([1, -1, 0, 0], (5, 1))))
        np.testing.assert_allclose(slope.scores, expected, **close)
        step = np.sign(slope.gradient) * ((images > 2) & (images < 253)) * 2
        up, down = (
            np.concatenate([np.asarray(native(own)) for own in (images + way).astype(np.uint8)])
            for way in (step, -step)
        )
        measured = ((up - down) @ [1, -1, 0, 0]).sum() / 2
        assert measured == pytest.approx((slope.gradient * step).sum(), rel=0.25)
