"""The mark on findings that lie outside the data."""

import numpy as np
import pytest

import deepxplore as dx
from deepxplore.questions.differ.outliers import Outliers


@pytest.mark.parametrize("shows_layers", [True, False])
def test_blanks_and_noise_lie_outside_the_data_and_real_digits_do_not(lenets, shows_layers):
    digits, rng = dx.load_dataset("mnist").embedded_seeds(None), np.random.default_rng(0)
    model = (
        lenets[0]
        if shows_layers
        else dx.load_model(lenets[0].scores, output="logits", seeds=digits)
    )
    outliers = Outliers.calibrated([model], digits.select(range(0, 5000, 25)), 200)
    assert outliers.outside(digits.load(range(7, 5000, 10))).mean() < 0.1
    blanks = np.ones((52, 28, 28, 1), "float32") * np.arange(0, 256, 5)[:, None, None, None]
    noise = rng.integers(0, 256, blanks.shape)
    assert outliers.outside(np.concatenate([blanks, noise], dtype="float32")).mean() > 0.9


def test_findings_outside_the_data_are_counted_apart(lenets, digits, cli):
    run = dx.explore(lenets, digits, max_seeds=30, out="run")
    marked = sum(found.outside_data for found in run)
    assert marked and f"ranked last: {marked} of" in cli("report", "run").out
