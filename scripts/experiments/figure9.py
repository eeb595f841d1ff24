"""Coverage of three sets of equal size, averaged over the three models: findings generated anew for
each threshold, FGSM inputs (a tenth of the range) and random test inputs. The size is 1% of the
test set, or as many findings as there are. Three repeats; ImageNet has one, with up to 20 of Table
2's inputs, and Driving has one."""

from typing import Any

import numpy as np

import deepxplore as dx

from .figures import beside, spread
from .lab import ALL, Lab, everything
from .section import NAMES, PUBLISHED, Section
from .shared import ARM_NAMES, fgsm, main_run, percent
from .verdicts import direction, level

TITLE = "Figure 9: coverage against FGSM and random inputs"
DATASETS = ALL
BOTH_PROTOCOLS = True
WHY = """On MNIST we see the published lead at t = 0.25, but not at the higher thresholds, so the
average is small. Leaving the inputs unclipped changes little on any data set. So the validity rule
is not what explains the gap."""
_ONE_PERCENT = {"mnist": 100, "pdf": 100, "drebin": 47, "driving": 12, "imagenet": 20}
_ARMS = ("deepxplore", "adversarial", "random")
_THRESHOLDS = PUBLISHED["figure9"]["t"]


_MEASURED: dict[Any, Any] = {}


def _coverages(
    lab: Lab, name: str, model: dx.Model, found: dx.Array, seed: int, threshold: float
) -> list[dx.Coverage]:
    """ImageNet has the same inputs at every threshold, so their neurons are measured once."""
    if (key := (name, model.name, seed, found.tobytes())) not in _MEASURED:
        plain = lab.sample(name, len(found), seed + 1)
        sets = (found, fgsm(model, plain), everything(plain))
        _MEASURED[key] = [
            model.neurons.measure(own, scaled=True)[1].max(axis=0, keepdims=True) for own in sets
        ]
    criteria = [dx.NeuronCoverage(threshold).start(model.neurons.layers()) for _ in _ARMS]
    for criterion, values in zip(criteria, _MEASURED[key], strict=True):
        criterion.update(values)
    return [own.result() for own in criteria]


def _point(lab: Lab, name: str, threshold: float, seed: int) -> Any:
    wanted, criterion = lab.size(_ONE_PERCENT[name], 12, 3), dx.NeuronCoverage(threshold)
    if lab.cut_down(name):
        run = main_run(lab, name)
    else:
        run = lab.search(
            name, f"coverage-{threshold}-{seed}", 4 * wanted, criterion=criterion, seed=seed
        )
    found = lab.generated(name, run).inputs[:wanted]
    if not len(found):
        return {"inputs": 0, **dict.fromkeys(_ARMS, 0)}
    shares = [
        [percent(own) for own in _coverages(lab, name, model, found, seed, threshold)]
        for model in lab.models(name)
    ]
    return {"inputs": len(found), **dict(zip(_ARMS, np.mean(shares, axis=0), strict=True))}


def measure(lab: Lab, name: str) -> Any:
    repeats = 1 if lab.cut_down(name) or name == "driving" else lab.size(3, 1, 1)
    return [
        [_point(lab, name, threshold, seed) for threshold in _THRESHOLDS] for seed in range(repeats)
    ]


def show(numbers: Any, section: Section) -> None:
    rows = []
    with section.figure("figure9", "Coverage by threshold", len(numbers)) as axes:
        for axis, (name, repeats) in zip(axes, numbers.items(), strict=True):
            published = PUBLISHED["figure9"]["coverage_pct"][name]
            ours = {
                arm: np.array([[point[arm] for point in own] for own in repeats]) for arm in _ARMS
            }
            for at, arm in enumerate(_ARMS):
                axis.plot(
                    _THRESHOLDS,
                    ours[arm].mean(axis=0),
                    f"C{at}-",
                    marker="os^"[at],
                    label=ARM_NAMES[arm],
                )
                axis.plot(
                    _THRESHOLDS, published[arm], f"C{at}:", label=f"{ARM_NAMES[arm]}, published"
                )
                cells = [
                    beside(spread(own, 1), f"{other:g}")
                    for own, other in zip(ours[arm].T, published[arm], strict=True)
                ]
                rows.append(
                    [
                        NAMES[name],
                        ARM_NAMES[arm],
                        min(point["inputs"] for own in repeats for point in own),
                        *cells,
                    ]
                )
            axis.set(
                title=NAMES[name],
                xlabel="threshold",
                ylabel="neuron coverage, %",
                ylim=(0, 103),
                xticks=_THRESHOLDS,
            )
            theirs = [
                np.mean(published["deepxplore"]) - np.mean(published[arm]) for arm in _ARMS[1:]
            ]
            gains = [(ours["deepxplore"] - ours[arm]).mean(axis=1) for arm in _ARMS[1:]]
            checks = [*map(direction, gains), *map(level, map(np.mean, gains), theirs)]
            texts = (
                "{} over FGSM, {} over random".format(*(spread(np.ravel(one), 1) for one in side))
                for side in (theirs, gains)
            )
            means = np.mean(theirs), np.mean(gains)
            section.claim("Lead in points of coverage", *texts, checks, name, means)
        axes[0].legend(fontsize=7)
    section.table(
        [
            "Data set",
            "Inputs",
            "Inputs in a set",
            *(f"Coverage at t = {t}, %" for t in _THRESHOLDS),
        ],
        rows,
    )
