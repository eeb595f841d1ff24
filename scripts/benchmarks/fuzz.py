"""TensorFuzz's two oracles, with the fuzzer and the random control on the same budget."""

from typing import Any

import deepxplore as dx
from samples.planted_nan import model_with_planted_nan, nan_seeds

from .common import Row, Setup, scratch_run, share_found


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
            [lenet, float16_copy(lenet.network)],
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
