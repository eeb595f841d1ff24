"""Time until the generated inputs cover every neuron outside the dense layers (all neurons, for PDF
and Drebin) at t = 0, eight seeds at a time. Dead neurons can make that impossible, so a run ends
after 16 seeds, or 48 for the tables, and we also give the coverage reached. There are ten runs per
model, and three for Driving. ImageNet has Table 2's one run. That run, and those under the authors'
protocol, do not stop at full coverage, so their seconds are an upper bound."""

from typing import Any

import numpy as np

import deepxplore as dx

from .figures import beside, span, spread
from .lab import ALL, Lab, outline
from .section import NAMES, PUBLISHED, Section, by_model
from .shared import covered, main_run
from .verdicts import level, met

TITLE = "Table 8: time to full coverage"
DATASETS = ALL
BOTH_PROTOCOLS = True
WHY = """The LeNets are covered at once. The other models mostly stop a few points short, and the
next section shows that on PDF and Drebin dead neurons are not the cause. The paper's search has no
limit on seeds or iterations, and ours has few seeds."""


def _without_dense_layers(model: Any) -> dx.Model:
    flat = [layer.name for layer in model.network.layers if len(layer.output.shape) == 2]
    options = {
        "preprocess": model.loaded.preprocess,
        "output": model.spec.output,
        "name": model.name,
    }
    return dx.load_model(model.network, exclude_layers=flat, **options)


def _reached(lab: Lab, name: str, run: dx.Run, model: dx.Model) -> Any:
    share = covered(lab, name, model, lab.generated(name, run).inputs, dx.NeuronCoverage())
    return {**outline(run), "coverage_pct": share}


def measure(lab: Lab, name: str) -> Any:
    images = dx.load_dataset(name).image_shape
    models = [_without_dense_layers(model) if images else model for model in lab.models(name)]
    if lab.cut_down(name):
        return [[_reached(lab, name, main_run(lab, name), model)] for model in models]
    count, numbers = lab.size(16 if images else 48, 8, 4), []
    for index, model in enumerate(models):
        criteria = [dx.NeuronCoverage() if at == index else None for at in range(3)]
        options = {"models": models, "criterion": criteria, "coverage_goal": 1, "batch_size": 8}
        runs = [
            lab.search(name, f"full-{index}-{seed}", count, seed=seed, **options)
            for seed in range(lab.size(3 if name == "driving" else 10, 1, 1))
        ]
        numbers.append([_reached(lab, name, run, model) for run in runs])
    return numbers


def show(numbers: Any, section: Section) -> None:
    rows, reached, levels, pairs = [], [], [], []
    for name, models in numbers.items():
        for at, model, runs in by_model(name, models):
            shares = [run["coverage_pct"] for run in runs]
            times = [run["seconds"] for run in runs if run["coverage_pct"] == 100]
            theirs = PUBLISHED["table8"]["rows"][name]["seconds"][at]
            seconds = beside(spread(times) if times else "not reached", theirs)
            rows.append(
                [NAMES[name], model, seconds, f"{len(times)} of {len(runs)}", spread(shares, 1)]
            )
            reached.append(2 * len(times) >= len(runs))
            levels.append(np.mean(shares))
            pairs += [(float(np.mean(times)), theirs)] if reached[-1] else []
    ours = f"{sum(reached)} of {len(reached)} models; all reach {min(levels):.0f}%"
    section.claim("A few seeds give 100% coverage", "all 15 models", ours, [*map(met, reached)])
    if pairs:
        ours, published = (span(side, "{:.2f} s") for side in zip(*pairs, strict=True))
        checks = [level(*pair, less=True) for pair in pairs]
        section.claim("The time that takes, where it is reached", published, ours, checks)
    header = ["Data set", "Model", "Seconds", "Runs that got there", "Coverage reached, %"]
    section.table(header, rows)
