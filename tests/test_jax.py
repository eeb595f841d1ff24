"""JAX functions, and the same LeNets in three frameworks."""

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch import nn

import deepxplore as dx
from deepxplore.methods import METHODS
from helpers import ramps, shipped

pytestmark = pytest.mark.slow

KERNEL = np.float32([[1, -2, 3], [4, 5, -6]])
ROWS = np.float32([[1, 2], [-3, 0.5], [100, 200]])


def judge(level):
    """Says class 1 when the mean raw pixel exceeds `level`."""

    def model(images):
        ramp = jnp.mean(images, (1, 2), keepdims=True) * jnp.array([1.0, -1.0]) / 255
        lead = (ramp[..., 0].mean(axis=(1, 2)) * 255 - level) / 10
        return jax.nn.softmax(jnp.stack([0 * lead, lead], 1)), {"ramp": ramp, "lead": lead / 1000}

    return model


@pytest.mark.parametrize("wrap", [jax.jit, lambda f: f, lambda f: lambda x: jax.jit(f)(x)])
def test_gradients_and_logits_that_never_saturate(wrap):
    model = dx.load_model(wrap(lambda rows: jax.nn.softmax(jnp.dot(rows, KERNEL))))
    slope = model.gradients.of(ROWS, dx.Objective(np.eye(3)))
    assert model.spec.output == "softmax" and model.fingerprint()
    assert (slope.scores == ROWS @ KERNEL).all() and (slope.gradient == KERNEL.T).all()
    assert (cloudpickle.loads(shipped(model, ROWS))("cpu").scores(ROWS) == slope.scores).all()


def test_a_dict_is_several_outputs_and_a_pair_shows_layers():
    def heads(rows):
        return {"risk": jax.nn.sigmoid(rows @ KERNEL[:, :1]), "size": jnp.dot(rows, KERNEL[:, 1:2])}

    def paired(rows):
        shown = {"z": 2 * rows, "a": jax.nn.relu(rows), "count": rows.argmax(1), "out": rows}
        return heads(rows), shown

    model = dx.load_model(heads)
    assert model.scores(ROWS)[2].tolist() == [0, 900, 800] and not model.neurons.layers()
    assert model.spec.output == "risk=sigmoid,size=regression"
    model = dx.load_model(paired, exclude_layers=["out"])
    assert model.neurons.measure(ROWS)[1][1].tolist() == [-6, 1, 0, 0.5]
    assert model.neurons.layers() == {"z": 2, "a": 2} and list(model.neurons.skipped()) == [
        "count",
        "out",
    ]


@pytest.mark.parametrize(
    "function",
    [
        lambda rows: (jnp.dot(np.asarray(rows), KERNEL), {"in": rows}),
        lambda rows: (np.dot(rows, KERNEL), {"in": rows}),
        jax.jit(lambda rows: (jax.lax.stop_gradient(rows) @ KERNEL, {"in": rows})),
    ],
)
def test_what_cannot_be_differentiated_is_a_black_box(function):
    model = dx.load_model(function, output="logits")
    scores, neurons = model.neurons.measure(ROWS)
    assert (scores == ROWS @ KERNEL).all() and (neurons == ROWS).all() and not bool(model.gradients)


def test_tracing_does_not_hide_randomness():
    def noisy(images):
        return judge(100)(images)[0] + np.random.rand(2)

    with pytest.raises(dx.InputError, match="answers differently"):
        dx.explore([noisy, judge(175)], ramps(), preprocess="none", output="logits")


def test_few_traces_at_full_precision_and_no_switch_is_left_changed():
    seen = []

    def spy(rows):
        if isinstance(rows, jax.core.Tracer):
            seen.append((len(rows), jax.config.jax_default_matmul_precision))
        return jnp.dot(rows, KERNEL)

    model, before = dx.load_model(spy), dict(jax.config.values)
    model.scores(ROWS)
    for count in range(1, 130):
        model.scores(np.ones((count, 2), np.float32))
    assert {precision for _, precision in seen} == {"highest"}
    assert [rows for rows, _ in seen if rows > 8] == [32, 128, 512]
    assert jax.config.values == before


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"symbolic", "concolic"}))
def test_every_method_for_images(method):
    models = [judge(125.5), jax.jit(judge(175))]
    models = models[:1] if method in ("one-maxplore", "topk-maxplore") else models
    run = dx.explore(models, ramps(16), preprocess="none", method=method, report=False)
    assert run.counts["found"] > 0 and dx.replay(run, models).ok


def lenet_in_jax(weights):
    def lenet(values):
        *hidden, last = zip(weights[::2], weights[1::2], strict=True)
        for kernel, bias in hidden[:2]:
            layout = ("NHWC", "HWIO", "NHWC")
            values = jax.lax.conv_general_dilated(
                values, kernel, (1, 1), "SAME", None, None, layout
            )
            values, window = jax.nn.relu(values + bias), (1, 2, 2, 1)
            values = jax.lax.reduce_window(values, -np.inf, jax.lax.max, window, window, "VALID")
        values = values.reshape(len(values), -1)
        for kernel, bias in hidden[2:]:
            values = jax.nn.relu(values @ kernel + bias)
        return jax.nn.softmax(values @ last[0] + last[1])

    return lenet


def lenet_in_torch(weights):
    layers = []
    for number, (kernel, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
        if number < 2:
            layer = nn.Conv2d(*kernel.shape[2:], 5, padding=2)
            kernel = kernel.transpose(3, 2, 0, 1)
            layers += [layer, nn.ReLU(), nn.MaxPool2d(2)]
        else:
            if number == 2:  # PyTorch flattens by channel first.
                kernel = kernel.reshape(49, -1, len(bias)).swapaxes(0, 1).reshape(kernel.shape)
            layer, kernel = nn.Linear(*kernel.shape), kernel.T
            layers += [nn.Flatten(), layer, nn.ReLU()]
        layer.load_state_dict({"weight": torch.tensor(kernel), "bias": torch.tensor(bias)})
    return nn.Sequential(*layers[:-1], nn.Softmax(1)).eval()


@pytest.fixture(scope="module")
def trios(lenets):
    return [lenets] + [
        [dx.load_model(build(own.network.get_weights()), preprocess="unit") for own in lenets]
        for build in (lenet_in_torch, lenet_in_jax)
    ]


def test_three_frameworks_give_the_same_gradients(trios, digits):
    images = digits.load(range(100))
    objective = dx.Objective(np.random.default_rng(0).normal(size=(100, 10)))
    for models in zip(*trios, strict=True):
        expected, *others = (model.gradients.of(images, objective).gradient for model in models)
        errors = [np.abs(own - expected).max() / np.abs(expected).max() for own in others]
        print(models[0].name, errors)
        assert max(errors) < 1e-4


@pytest.mark.parametrize("method", [dx.DeepXplore(lambda2=0), dx.Guided()], ids=lambda m: m.name)
def test_three_frameworks_give_the_same_yields(trios, digits, method):
    options = {"constraint": "occlusion", "criterion": None, "shrink": False, "report": False}
    found = [dx.explore(own, digits, method=method, **options).counts["found"] for own in trios]
    print(method.name, found)
    assert min(found) >= 20 and max(found) - min(found) <= 2  # Of 100 seeds.
