"""Layer-SNACov of each generated input by itself: the share of a LeNet-1 layer's positions above
both the training maximum and the seed's value. One-MaXplore runs on one test digit, and the others
on 50. In the third question both sides may change any pixel, and then both are held to blackout.
The published medians are read by eye from the report's plots."""

from typing import Any

import numpy as np

import deepxplore as dx

from .lab import Lab
from .section import PUBLISHED, Section, listing, near, rate

TITLE = "MaXplore"
DATASETS = ("mnist",)
WHY = """The report's inputs are not clipped, so they can pass a maximum with pixel values that no
image has. A valid input seldom does, least of all under blackout, which can only darken. With the
authors' weights, 93% of the single neurons do reach later layers, and the third question holds when
any pixel may change."""
_MEDIANS = PUBLISHED["maxplore_box_medians"]["layer_snac_fraction"]
_LAYERS = PUBLISHED["maxplore_box_medians"]["layers"]


def measure(lab: Lab, name: str) -> Any:
    model = lab.models(name)[0]
    criterion = dx.SNAC(dx.profile(model, lab.training_digits(), "position"))
    spans = dict(criterion.start(model.layers("position")).spans())
    free, dirt, count = dx.Linf(epsilon=255), dx.Blackout(), lab.size(50, 10, 2)
    searches = {
        "one": (dx.OneMaXplore(iterations=lab.size(10, 10, 2)), free, 1),
        "topk": (dx.TopkMaXplore(), free, count),
        "multi-topk": (dx.MultiTopkMaXplore(), free, count),
        "deepxplore": (lab.paper_method(name, target=0), free, count),
        "multi-topk, blackout": (dx.MultiTopkMaXplore(), dirt, count),
        "deepxplore, blackout": (lab.paper_method(name, target=0), dirt, count),
    }
    numbers = {}
    for label, (method, constraint, seeds) in searches.items():
        criteria = dx.NeuronCoverage() if "deepxplore" in label else [criterion, None, None]
        run = lab.search(
            name,
            f"maxplore-{label}",
            seeds,
            method=method,
            constraint=constraint,
            criterion=criteria,
        )
        values, before = (
            model.measure(inputs, "position")[1] for inputs in (run.inputs(), run.seeds())
        )
        above = values > np.maximum(criterion.profile.high, before)
        shares = [above[:, spans[layer]].mean(axis=1).round(5) for layer in _LAYERS]
        numbers[label] = {"counts": run.counts, "shares": shares}
    return numbers


def show(numbers: Any, section: Section) -> None:
    own = numbers["mnist"]
    medians = {
        label: [float(np.median(layer or [0])) for layer in run["shares"]]
        for label, run in own.items()
    }
    published = {
        label: _MEDIANS[f"{label.replace('-', '_')}_maxplore"]
        for label in ("one", "topk", "multi-topk")
    }
    published["deepxplore, blackout"] = PUBLISHED["maxplore_deepxplore_baseline"][
        "layer_snac_median"
    ]
    found, spreading = (
        own["one"]["counts"]["found"],
        int((np.sum(own["one"]["shares"], axis=0) > 0).sum()),
    )
    ours = f"{found} pass; {rate(spreading, found)} reach later layers"
    checks = [near(found, 244), near(spreading / max(found, 1), 0.93)]
    section.claim(
        "MaXplore 1: single neurons pass their maximum",
        "244 pass; over 93% reach later layers",
        ours,
        checks,
    )
    for claim, first, second, theirs in (
        ("2: top-k covers more than one neuron", "topk", "one", ("topk", "one")),
        (
            "3: multi-top-k covers more than DeepXplore",
            "multi-topk",
            "deepxplore",
            ("multi-topk", "deepxplore, blackout"),
        ),
        (
            "3, both under blackout",
            "multi-topk, blackout",
            "deepxplore, blackout",
            ("multi-topk", "deepxplore, blackout"),
        ),
    ):
        texts = [
            " against ".join(listing(source[key][:3], "{:.2g}") for key in keys)
            for source, keys in ((published, theirs), (medians, (first, second)))
        ]
        checks = [a > b for a, b in zip(medians[first][:3], medians[second], strict=False)]
        section.claim(f"MaXplore {claim} (medians of three layers)", texts[0], texts[1], checks)
    with section.figure("maxplore", "Layer-SNACov by method", 3, 2) as axes:
        for axis, (label, run) in zip(axes, own.items(), strict=True):
            axis.boxplot(
                [layer or [0] for layer in run["shares"]],
                tick_labels=["pool1", "conv2", "pool2", "logits"],
                flierprops={"marker": "."},
            )
            if label in published:
                axis.plot(range(1, 5), published[label], "C3x", label="published median")
            axis.set(
                title=f"{label}\n({run['counts']['found']} of {run['counts']['seeds']})",
                ylabel="Layer-SNACov",
            )
        axes[0].legend(fontsize=8)
