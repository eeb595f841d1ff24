"""Whether findings on photographs are still pictures, and what the outside-the-data mark flags."""

import numpy as np

import deepxplore as dx
from deepxplore.questions.differ.outliers import Outliers

from .common import Row, Setup, scratch_run


def _marks(setup: Setup, model: dx.Model, name: str) -> Row:
    seeds, rng = setup.photographs(model, 200), np.random.default_rng(0)
    order, shape = rng.permutation(len(seeds)), (50, *seeds.space.shape)
    outliers = Outliers.calibrated(
        [dx.load_model(model, seeds=seeds)], seeds.select(order[:50]), 50
    )
    assert outliers
    inputs = {
        "held out": seeds.load(order[50:]),
        "blank": np.broadcast_to(rng.integers(0, 256, (50, 1, 1, 3)), shape),
        "uniform noise": rng.integers(0, 256, shape),
        "faint noise": rng.normal(128, 20, shape).clip(0, 255).round(),
    }
    return {"what": f"marked, {name}"} | {
        f"% of {kind}": 100 * float(outliers.outside(own.astype(np.float32)).mean())
        for kind, own in inputs.items()
    }


def run(setup: Setup) -> list[Row]:
    model = dx.load_model("timm:resnet18.a1_in1k")
    closed = dx.load_model(model.scores, preprocess="none", output="logits")
    rows, seeds = [], setup.photographs(model, setup.size(50))
    for constraint in ("lighting", "occlusion", "blackout", "linf", "exposure", "contrast", "fog"):
        with scratch_run(
            [model], seeds, constraint=constraint, criterion=None, shrink=False
        ) as own:
            before, after = own.seeds(), own.inputs()
            outside = sum(finding.outside_data for finding in own)
        contrast = after.std(axis=(1, 2, 3)) / before.std(axis=(1, 2, 3))
        clipped = (np.isin(after, (0, 255)) & (after != before)).mean(axis=(1, 2, 3))
        rows.append(
            {
                "what": constraint,
                "findings": len(after),
                "least contrast kept": float(contrast.min(initial=1)),
                "most newly clipped": float(clipped.max(initial=0)),
                "outside the data": outside,
            }
        )
    return [*rows, _marks(setup, model, "with layers"), _marks(setup, closed, "outputs only")]
