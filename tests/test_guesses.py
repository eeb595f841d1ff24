"""A guess at what an output means is tested against its values, shown, or asked about."""

import logging

import numpy as np
import pytest
import torch
from sklearn.linear_model import LinearRegression

import deepxplore as dx
from helpers import linear

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(64, 20))
WIDE = RNG.normal(size=(20, 64))


def kind(function, rows=ROWS):
    run = dx.explore([function, function], rows, method=dx.Random(iterations=1), report=False)
    return run.info["models"][0]["output"]


def unit(values):
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def softmax(values):
    return torch.tensor(values).softmax(1).numpy()


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda rows: 0.9 * rows + 0.1, "regression"),
        (lambda rows: 1 / (1 + np.exp(-rows)), "regression"),
        (lambda rows: unit(rows @ WIDE), "embedding"),
        (lambda rows: unit(np.abs(rows @ WIDE)).round(2), "embedding"),
        (LinearRegression().fit(ROWS, ROWS[:, :2]).predict, "regression"),
        (lambda rows: rows[:, :3] * 3, "logits"),
        (lambda rows: softmax(rows[:, :5] * 30) * 1.001 - 1e-7, "softmax"),
        (lambda rows: np.rint(softmax(rows @ WIDE) * 256) / 256, "softmax"),
    ],
)
def test_what_is_recognised(function, expected):
    assert kind(function) == expected


@pytest.mark.parametrize(
    "function",
    [
        lambda rows: rows @ WIDE,
        lambda rows: rows @ WIDE[:, :20],
        lambda rows: rows[:, :2] * [5e4, 20] + [3e5, 90],
        lambda rows: rows[:, :2] * [3, 0.5] + [30, 2],
        lambda rows: (rows @ WIDE).reshape(-1, 8, 8),
    ],
)
def test_what_is_asked_about(function):
    with pytest.raises(dx.InputError, match=r"unclear.*--output"):
        kind(function)


def test_a_scrambled_embedding_is_a_difference():
    models = [lambda rows: unit(rows @ WIDE), lambda rows: unit(rows @ WIDE[:, ::-1])]
    assert dx.explore(models, ROWS, report=False).counts["already_disagreed"] == 64


def test_a_publishers_autoencoder_is_not_read_as_classes(shared):
    pair = [shared / f"reference/peers/ad01_{name}.tflite" for name in ("fp32", "int8")]
    with pytest.raises(dx.InputError, match="--output"):
        dx.explore(pair, RNG.normal(-30, 10, (20, 640)))


def test_the_order_of_the_seeds_does_not_matter():
    rows = np.linspace(0.01, 5, 200)[:, None]  # The first outputs look like probabilities.
    assert kind(lambda own: own, rows) == kind(lambda own: own, rows[::-1]) == "regression"


def test_a_logit_against_its_sigmoid_and_a_value_against_itself():
    logit, probability = (lambda rows: rows[:, :1]), (lambda rows: 1 / (1 + np.exp(-rows[:, :1])))
    run = dx.explore([logit, probability], ROWS, report=False)
    assert [own["output"] for own in run.info["models"]] == ["logits", "sigmoid"]
    assert run.counts["not_found"] == 64
    with pytest.raises(dx.InputError, match="--output"):
        dx.explore([lambda rows: 100 * rows[:, 1:2], probability], ROWS)


def test_image_outputs_in_two_layouts():
    convolution, images = torch.nn.Conv2d(3, 2, 1).eval(), RNG.random((4, 6, 5, 3))
    kernel, bias = (own.detach().numpy() for own in (convolution.weight, convolution.bias))
    options = {"output": "regression", "tolerance": 1e-3, "report": False}
    run = dx.explore([convolution, lambda own: own @ kernel[..., 0, 0].T + bias], images, **options)
    assert run.counts["not_found"] == 4
    with pytest.raises(dx.InputError, match=r"\(6, 5, 3\).*\(3, 6, 5\)"):
        dx.explore([lambda own: own, lambda own: own.transpose(0, 3, 1, 2)], images, **options)


def test_guesses_are_shown_from_python_too(caplog):
    with caplog.at_level(logging.WARNING):  # What Python prints with no logging set up.
        run = dx.explore([linear([[1]], [0], name="a"), linear([[2]], [0])], abs(ROWS[:, :1]))
    for text in (caplog.text, (run.folder / "report.html").read_text()):
        assert "a gives values (inferred" in text and "apart count as a disagreement" in text
