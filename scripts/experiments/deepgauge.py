"""The three LeNets, profiled on the 60,000 training digits, over the 10,000 test digits alone and
with as many FGSM inputs (0.3 of the range; our source for the table does not give the strength)."""

from typing import Any

import deepxplore as dx

from .figures import beside
from .lab import Lab, like
from .section import PUBLISHED, Section
from .shared import fgsm, percent
from .verdicts import MATCHES, direction, level

TITLE = "DeepGauge's Table 3 on MNIST"
DATASETS = ("mnist",)
WHY = """The levels belong to the weights. With the DeepXplore authors' weights, which DeepGauge
seems to have used, most are within 10%. More inputs cannot lower coverage, so where FGSM does not
raise it, it stays the same."""


def measure(lab: Lab, name: str) -> Any:
    test, numbers = lab.sample(name, lab.size(10_000, 500, 20)), []
    margins = {"margin=0": 0, "margin=0.5sigma": 0.5, "margin=sigma": 1}
    for model in lab.models(name):
        profile = dx.profile(model, lab.training_digits())
        criteria: list[tuple[str, dx.Criterion]] = [
            (f"k={k}", dx.KMNC(profile, k)) for k in (1000, 10_000)
        ]
        criteria += [
            (key, kind(profile, m)) for kind in (dx.NBC, dx.SNAC) for key, m in margins.items()
        ]
        criteria += [(f"k={k}", kind(k)) for kind in (dx.TKNC, dx.TKNP) for k in (1, 2, 3)]
        sets = (test, like(test, fgsm(model, test, 0.3)))
        clean, attacked = (
            dx.coverage(model, inputs, [own for _, own in criteria]) for inputs in sets
        )
        for (setting, _), alone, extra in zip(criteria, clean, attacked, strict=True):
            values = [
                percent(own) if own.total else own.covered for own in (alone, alone.merge(extra))
            ]
            numbers.append(
                {
                    "model": model.name,
                    "criterion": alone.criterion,
                    "setting": setting,
                    "values": values,
                }
            )
    return numbers


def show(numbers: Any, section: Section) -> None:
    rows, levels, rises, published_rises = [], [], [], 0
    for own in numbers["mnist"]:
        key = own["criterion"] + ("_count" if own["criterion"] == "tknp" else "_pct")
        theirs, ours = (
            PUBLISHED["deepgauge_table3"][key][own["model"]][own["setting"]],
            own["values"],
        )
        rows.append(
            [
                own["model"],
                own["criterion"].upper(),
                own["setting"],
                *(beside(f"{round(ours[at], 1):g}", theirs[at]) for at in (0, 1)),
            ]
        )
        levels.append(level(ours[0], theirs[0]))
        if theirs[1] > theirs[0]:
            published_rises += 1
            rises.append(direction(ours[1] - ours[0]))
    section.claim(
        "Coverage levels of the test set",
        f"{len(levels)} figures",
        f"{levels.count(MATCHES)} within 10%",
        levels,
    )
    section.claim(
        "FGSM inputs raise coverage",
        f"in {published_rises} settings",
        f"in {rises.count(MATCHES)} of those",
        rises,
    )
    section.table(
        ["Model", "Criterion", "Setting", "Test set", "With FGSM inputs"],
        rows,
    )
