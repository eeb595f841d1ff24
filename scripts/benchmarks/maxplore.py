"""One-MaXplore, batched over neurons."""

import deepxplore as dx

from .common import Row, Setup, scratch_run


def run(setup: Setup) -> list[Row]:
    dataset, model = dx.load_dataset("mnist"), setup.models[0]
    data = None if setup.quick else dataset.find_data()
    training = (dataset.training_inputs(data) if data else None) or setup.seeds
    criterion, seconds = dx.SNAC(dx.profile(model, training, "position")), []
    for _ in range(setup.repeats):
        fresh = dataset.models(setup.weights)[:1]  # So that each run pays for tracing.
        with scratch_run(
            fresh, setup.seeds.select([0]), method="one-maxplore", criterion=criterion
        ) as result:
            seconds.append(result.info["seconds"]["search"])
            counts = result.counts
    return [{"neurons": counts["seeds"], "past their maximum": counts["found"], "seconds": seconds}]
