"""TensorFuzz's two oracles, with the fuzzer and the random control on the same budget."""

from typing import Any

import numpy as np

import deepxplore as dx

from .common import Row, Setup, scratch_run, share_found

FEATURES = 24


def model_with_planted_nan() -> Any:
    """Takes the logarithm of a sum that only nearly all features together drive to zero."""
    import keras

    inputs, weigh = keras.Input((FEATURES,)), keras.layers.Dense(1)
    model = keras.Model(inputs, keras.ops.log(weigh(inputs)))
    weigh.set_weights([np.resize([1.0, -1.0], (FEATURES, 1)), np.array([0.42 * FEATURES])])
    return model


def nan_seeds(count: int) -> dx.Array:
    return np.random.default_rng(0).integers(256, size=(count, FEATURES)) / 255


def float16_copy(network: Any) -> Any:
    import keras

    def halved(layer: Any) -> Any:
        return type(layer).from_config({**layer.get_config(), "dtype": "float16"})

    copy = keras.models.clone_model(network, clone_function=halved)
    copy.set_weights(network.get_weights())
    return dx.load_model(copy, preprocess="unit", name="float16")


def run(setup: Setup) -> list[Row]:
    lenet = setup.models[0]
    cases = {
        "planted NaN": (
            [model_with_planted_nan()],
            nan_seeds(setup.size(100)),
            {"oracle": dx.NonFinite(), "constraint": dx.Linf(epsilon=1)},
        ),
        "LeNet-1 and its float16 copy, L∞ 102": (
            [lenet, float16_copy(lenet.network)],  # type: ignore[attr-defined]
            setup.seeds.select(range(setup.size(100))),
            {"constraint": dx.Linf(epsilon=102)},
        ),
    }
    rows = []
    for label, (models, seeds, options) in cases.items():
        for kind in (dx.Fuzz, dx.Random):
            method = kind(iterations=setup.size(500))
            with scratch_run(models, seeds, method=method, shrink=False, **options) as result:  # type: ignore[arg-type]
                calls, found = result.info["model_calls"], share_found(result)
                rows.append(
                    {"case": label, "method": method.name, "found %": found, "model calls": calls}
                )
    return rows
