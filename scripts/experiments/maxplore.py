"""Layer-SNACov of each generated input by itself: the share of a LeNet-1 layer's positions above
both the training maximum and the seed's value. One-MaXplore runs on one test digit, and the others
on 50. In the third question, valid inputs may change in any pixel on both sides. The report's own
protocol clips nothing, and holds DeepXplore alone to blackout.
The published medians are read by eye from the report's plots. A claim checks the medians of three
layers, and shows their mean."""

from typing import Any

import numpy as np

import deepxplore as dx

from . import unclipped
from .figures import rate
from .lab import Lab, everything
from .section import PUBLISHED, Section
from .verdicts import direction, level

TITLE = "MaXplore"
DATASETS = ("mnist",)
BOTH_PROTOCOLS = True
WHY = """Without clipping, our medians lie close to the published ones. Such inputs pass a neuron's
maximum with pixel values that no image has. A valid input seldom does, and top-k then loses its
lead over single neurons."""
_MEDIANS = PUBLISHED["maxplore_box_medians"]["layer_snac_fraction"]
_LAYERS = PUBLISHED["maxplore_box_medians"]["layers"]


def _generated(
    lab: Lab, label: str, method: Any, constraint: dx.Constraint, count: int, criterion: dx.SNAC
) -> tuple[dx.Array, dx.Array]:
    """Seeds and inputs. The report has no constraint on MaXplore, and blackout on DeepXplore."""
    models, seeds = lab.models("mnist"), everything(lab.sample("mnist", count))
    if lab.released and "multi" in label:
        return unclipped.split(models, seeds)
    if lab.released and "deepxplore" not in label:
        return unclipped.raised(models[0], method, seeds, criterion.profile.high)
    run = lab.search(
        "mnist",
        f"maxplore-{label}",
        count,
        seeds=lab.sample("mnist", count),
        method=method,
        constraint=dx.Blackout() if lab.released else constraint,
        criterion=dx.NeuronCoverage() if "deepxplore" in label else [criterion, None, None],
    )
    made = lab.generated("mnist", run)
    return made.seeds, made.inputs


def measure(lab: Lab, name: str) -> Any:
    model = lab.models(name)[0]
    criterion = dx.SNAC(dx.profile(model, lab.training_digits(), "position"))
    spans = dict(criterion.start(model.neurons.layers("position")).spans())
    free, count = dx.Linf(epsilon=255), lab.size(50, 10, 2)
    searches = {
        "one": (dx.OneMaXplore(iterations=lab.size(10, 10, 2)), free, 1),
        "topk": (dx.TopkMaXplore(), free, count),
        "multi-topk": (dx.MultiTopkMaXplore(), free, count),
        "deepxplore": (lab.paper_method(name, target=0), free, count),
    }
    numbers = {}
    for label, (method, constraint, seeds) in searches.items():
        starts, inputs = _generated(lab, label, method, constraint, seeds, criterion)
        values, before = (model.neurons.measure(own, "position")[1] for own in (inputs, starts))
        above = values > np.maximum(criterion.profile.high, before)
        shares = [above[:, spans[layer]].mean(axis=1).round(5) for layer in _LAYERS]
        numbers[label] = {"inputs": len(inputs), "shares": shares}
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
    published["deepxplore"] = PUBLISHED["maxplore_deepxplore_baseline"]["layer_snac_median"]
    found, spreading = (
        own["one"]["inputs"],
        int((np.sum(own["one"]["shares"], axis=0) > 0).sum()),
    )
    ours = f"{found} pass; {rate(spreading, found)} reach later layers"
    checks = [level(found, 244), level(spreading / max(found, 1), 0.93)]
    section.claim(
        "Single neurons pass their maximum",
        "244 pass; over 93% reach later layers",
        ours,
        checks,
    )
    for claim, first, second, theirs in (
        ("Top-k covers more than one neuron does", "topk", "one", ("topk", "one")),
        (
            "Multi-top-k covers more than DeepXplore",
            "multi-topk",
            "deepxplore",
            ("multi-topk", "deepxplore"),
        ),
    ):
        texts = [
            " against ".join(f"{np.mean(source[key][:3]):.2%}" for key in keys)
            for source, keys in ((published, theirs), (medians, (first, second)))
        ]
        checks = [
            direction(a - b) for a, b in zip(medians[first][:3], medians[second], strict=False)
        ]
        section.claim(claim, *texts, checks)
    with section.figure("maxplore", "Layer-SNACov by method", 4) as axes:
        for axis, (label, run) in zip(axes, own.items(), strict=True):
            axis.boxplot(
                [layer or [0] for layer in run["shares"]],
                tick_labels=["pool1", "conv2", "pool2", "logits"],
                flierprops={"marker": "."},
            )
            if label in published:
                axis.plot(range(1, 5), published[label], "C3x", label="published median")
            axis.set(
                title=f"{label}\n({run['inputs']} inputs)",
                ylabel="Layer-SNACov",
            )
        axes[0].legend(fontsize=8)
