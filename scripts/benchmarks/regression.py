"""`--fail-on-regression` on LeNets that are trained with and without one condition."""

from typing import Any

import numpy as np

import deepxplore as dx
from deepxplore import toolkit

from .common import Row, Setup, scratch_run


def _trained(digits: dx.Seeds, left_out: str | None) -> Any:
    """LeNet-1, from the same start and on the same draws of the other conditions."""
    keras, rng = toolkit.keras, np.random.default_rng(0)
    keras.utils.set_random_seed(0)
    network = keras.models.clone_model(dx.load_dataset("mnist").models()[0].network)
    transforms: Any = dx.Camera().bind(digits.space).transforms()
    positions = rng.integers(len(digits), size=12 * len(digits))
    strengths = np.eye(len(transforms.sides))[
        rng.integers(len(transforms.sides), size=len(positions))
    ]
    strengths *= rng.uniform(0, 1.3, (len(positions), 1)).clip(max=1)
    strengths[:, [side.title.startswith(str(left_out)) for side in transforms.sides]] = 0
    inputs = transforms.apply(digits.load(positions), transforms.amounts(strengths))
    network.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy")
    network.fit(inputs / 255, np.asarray(digits.labels)[positions], 128, epochs=2, verbose=0)
    return network


def run(setup: Setup) -> list[Row]:
    digits = dx.load_dataset("mnist").embedded_seeds(None)
    order = np.random.default_rng(0).permutation(len(digits))
    training, test = (
        digits.select(order[: setup.size(4000)]),
        digits.select(order[-300:]),
    )
    old, rows = _trained(training, None), []
    for left_out in ("fog", "shift", "rotation"):
        options = {"constraint": "camera", "labels": "dataset", "preprocess": "unit"}
        with scratch_run([old, _trained(training, left_out)], test, **options) as result:
            assert result.robustness
            worse = [
                f"{c.condition} {c.old:.0%} to {c.new:.0%}" for c in result.robustness.regressions
            ]
            rows.append(
                {"left out": left_out, "fails": not result.no_regression, "worse": "; ".join(worse)}
            )
    return rows
