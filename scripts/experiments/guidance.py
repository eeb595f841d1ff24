"""MaXplore's report asks this, and leaves it open. The paper's method is guided by neuron coverage,
or by k-multisection coverage with k = 10, on the same 500 MNIST seeds in five repeats. A kind of
error is a model, the seed's class and the class that it changes to. Each repeat also has a second
search by neuron coverage with other random numbers, which shows how much chance alone changes."""

from typing import Any

import numpy as np

import deepxplore as dx

from .figures import above_zero, spread
from .lab import Lab
from .section import Section

TITLE = "Does k-multisection guidance find other errors?"
DATASETS = ("mnist",)
_ARMS = ("neuron coverage", "neuron coverage again", "k-multisection")


def measure(lab: Lab, name: str) -> Any:
    sections = [dx.KMNC(dx.profile(model, lab.training_digits()), 10) for model in lab.models(name)]

    def errors(constraint: str, repeat: int, at: int) -> list[Any]:
        seeds = lab.sample(name, lab.size(500, 50, 8), repeat)
        options = {
            "criterion": sections if at == 2 else dx.NeuronCoverage(),
            "seed": 3 * repeat + at,
        }
        key = f"guidance-{constraint}-{repeat}-{at}"
        run = lab.search(name, key, len(seeds), seeds=seeds, constraint=constraint, **options)
        return [[x.seed, x.dissenter, x.seed_outputs[0], x.outputs[x.dissenter or 0]] for x in run]

    return {
        constraint: [
            {arm: errors(constraint, repeat, at) for at, arm in enumerate(_ARMS)}
            for repeat in range(lab.size(5, 2, 1))
        ]
        for constraint in ("lighting", "occlusion")[: lab.size(2, 2, 1)]
    }


def _compared(repeat: Any, arm: str) -> tuple[int, int, float]:
    """Its findings, its kinds of error, and the share of those that the first search lacks."""
    first, kinds = ({tuple(error[1:]) for error in repeat[one]} for one in (_ARMS[0], arm))
    return len(repeat[arm]), len(kinds), 100 * len(kinds - first) / max(len(kinds), 1)


def show(numbers: Any, section: Section) -> None:
    rows, answers = [], []
    for constraint, repeats in numbers["mnist"].items():
        figures = {arm: np.array([_compared(one, arm) for one in repeats]).T for arm in _ARMS[1:]}
        rows += [
            [constraint, arm.removesuffix(" again"), *(spread(x, 1) for x in figures[arm])]
            for arm in figures
        ]
        gains = figures[_ARMS[2]] - figures[_ARMS[1]]
        count, _, other = (
            "more" if above_zero(x) else "fewer" if above_zero(-x) else "no more" for x in gains
        )
        answers.append(
            f"Under {constraint} it finds {count} errors ({spread(gains[0], 0)} a run), and "
            f"{other} of other kinds than a second search does ({spread(gains[2], 1)} points)."
        )
    section.answers.append(
        ("Does k-multisection guidance find more or other errors?", " ".join(answers))
    )
    header = ["Constraint", "Guided by", "Findings", "Kinds of error"]
    section.table([*header, "Of those, not in the first search, %"], rows)
