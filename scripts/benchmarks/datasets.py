"""Guided beside the paper's method, on real seeds, with each data set's defaults."""

import deepxplore as dx

from .common import Row, Setup, scratch_run, share_found


def compare(name: str, seeds: int, *, with_random: bool = True) -> list[Row]:
    dataset = dx.load_dataset(name)
    models = dataset.models(model_set="modern" if name == "imagenet" else None)
    defaults, inputs = dataset.defaults, dataset.seeds()
    options = {
        "constraint": dataset.constraint() or dx.Occlusion(defaults.window),
        "oracle": dataset.oracle(),
        "max_seeds": seeds,
        "shrink": False,
    }
    methods = [dx.Guided(), dx.DeepXplore(defaults.lambda1, defaults.lambda2, defaults.step)]
    rows = []
    for method in [*methods, dx.Random(iterations=50)] if with_random else methods:
        with scratch_run(models, inputs, method=method, **options) as result:
            rows.append(
                {
                    "data set": name + " (embedded seeds)" * bool(inputs.stand_in),
                    "seeds": result.counts["seeds"],
                    "method": method.name,
                    "found %": share_found(result),
                    "findings/s": result.counts["found"] / result.info["seconds"]["search"],
                }
            )
    return rows


def run(setup: Setup) -> list[Row]:
    sizes = {"driving": 100, "pdf": 2000, "drebin": 500}
    return [row for name, seeds in sizes.items() for row in compare(name, setup.size(seeds))]
