"""Not in the papers. LeNet-5 is searched from 2,000 training digits, and then retrained as
`deepxplore retrain` does it, on 10,000 training digits and 300 extra inputs with their true labels.
The extras are findings, random changes under the same constraint, or FGSM inputs. It is then tested
on 2,000 test digits: as they are, and each with a random change under that constraint. A fresh
guided search of 10 steps starts from 200 of them. There are five repeats. MaXplore's condition
is noise of up to 48 levels, and its findings are the inputs of Top-k-MaXplore."""

import tempfile
from functools import partial
from typing import Any

import numpy as np

import deepxplore as dx
from deepxplore.api.retraining import randomly_changed, with_extras

from .figures import span, spread
from .lab import Lab, everything
from .section import Section
from .shared import fgsm
from .verdicts import MATCHES, OPPOSITE, direction

TITLE = "Does acting on findings help?"
DATASETS = ("mnist",)
_CONDITIONS = {
    "lighting": lambda: dx.Lighting(epsilon=150),
    "occlusion": lambda: dx.Occlusion((10, 10)),
    "camera": dx.Camera,
    "MaXplore": lambda: dx.Linf(epsilon=48),
}
_ARMS = ("no extras", "findings", "random changes", "FGSM inputs")
_MEASURES = {
    "clean": "Accuracy on untouched digits, %",
    "changed": "Accuracy under the condition, %",
    "yield": "Yield of a fresh search, %",
}


def _findings(lab: Lab, condition: str, seeds: dx.Seeds, seed: int) -> tuple[dx.Array, dx.Array]:
    model, options = lab.models("mnist")[2], dict[str, Any](method="guided", criterion=None)
    if condition == "MaXplore":  # Its inputs push neurons past their maxima, whatever the answer.
        criterion = dx.SNAC(dx.profile(model, seeds, "position"))
        options = {"method": dx.TopkMaXplore(), "criterion": criterion}
    constraint = _CONDITIONS[condition]()
    count = len(seeds) // (4 if condition == "camera" else 1)
    run = lab.search(
        "mnist",
        f"acting-{condition}-{seed}",
        count,
        models=[model],
        seeds=seeds,
        constraint=constraint,
        seed=seed,
        **options,
    )
    truth = dict(zip(seeds.names, np.asarray(seeds.labels), strict=True))
    chosen = [run.findings[at] for at in np.random.default_rng(seed).permutation(len(run.findings))]
    return run.inputs(chosen[:300]), np.array([truth[one.seed] for one in chosen[:300]], int)


def _tested(lab: Lab, model: dx.Model, condition: str, seed: int) -> dict[str, float]:
    test = lab.sample("mnist", lab.size(2000, 300, 10), seed)
    constraint, inputs = _CONDITIONS[condition](), everything(test)
    changed = randomly_changed(constraint.bind(test.space), inputs, seed)
    clean, kept = (
        100 * np.mean(model.scores(x).argmax(axis=1) == test.labels) for x in (inputs, changed)
    )
    options: dict[str, Any] = {"shrink": False, "criterion": None, "report": False, "seed": seed}
    with tempfile.TemporaryDirectory() as folder:
        some, method = test.select(range(lab.size(200, 30, 2))), dx.Guided(iterations=10)
        counts = dx.explore(
            [model], some, constraint=constraint, method=method, out=folder, **options
        ).counts
    return {"clean": clean, "changed": kept, "yield": 100 * counts["found"] / counts["seeds"]}


def _repeat(lab: Lab, seed: int) -> Any:
    digits, model = lab.training_digits(), lab.models("mnist")[2]
    digits = digits.select(np.random.default_rng(seed).permutation(len(digits))[:10_000])
    old, seeds = (
        (everything(digits), np.asarray(digits.labels)),
        digits.select(range(lab.size(2000, 200, 8))),
    )
    plain = seeds.select(range(lab.size(300, 100, 8)))

    def retrained(inputs: dx.Array, labels: Any) -> dx.Model:
        data = with_extras(old, (inputs, np.asarray(labels)))
        return dx.retrain(model, *data, epochs=lab.size(5, 1, 1), seed=seed)

    shared = {"no extras": retrained(old[0][:0], old[1][:0])}
    shared["FGSM inputs"] = retrained(fgsm(model, plain), plain.labels)
    numbers = {}
    for condition in [*_CONDITIONS][:: lab.size(1, 1, 3)]:
        found = _findings(lab, condition, seeds, seed)
        drawn = randomly_changed(
            _CONDITIONS[condition]().bind(seeds.space), everything(plain), seed
        )
        models = shared | {
            "findings": retrained(*found),
            "random changes": retrained(drawn, plain.labels),
        }
        numbers[condition] = {arm: _tested(lab, models[arm], condition, seed) for arm in _ARMS}
        numbers[condition]["findings"]["count"] = len(found[0])
    return numbers


def measure(lab: Lab, name: str) -> Any:
    return [lab.kept(f"acting-{at}", partial(_repeat, lab, at)) for at in range(lab.size(5, 2, 1))]


def _gain(repeats: Any, condition: str, key: str, over: str) -> list[float]:
    return [own[condition]["findings"][key] - own[condition][over][key] for own in repeats]


def _said(gains: Any) -> str:
    word = {MATCHES: "better", OPPOSITE: "worse"}.get(direction(gains), "no different")
    return f"{word} ({spread(gains, 1)} points)"


def show(numbers: Any, section: Section) -> None:
    repeats = numbers["mnist"]
    conditions = [name for name in repeats[0] if name != "MaXplore"]

    def each(key: str, over: str) -> str:
        return ", ".join(f"{_said(_gain(repeats, x, key, over))} under {x}" for x in conditions)

    gains = [np.mean(_gain(repeats, name, "changed", _ARMS[0])) for name in conditions]
    leads = [direction(_gain(repeats, name, "changed", _ARMS[2])) for name in conditions]
    clean = [np.mean(_gain(repeats, name, "clean", _ARMS[0])) for name in conditions]
    section.answers += [
        (
            "Does retraining on findings make a model more robust?",
            f"{'Yes' if min(gains) > 1 else 'Not clearly'}. On new digits under "
            f"{len(gains)} conditions ({', '.join(conditions)}), accuracy changes by "
            f"{span(gains, '{:+z.0f}')} points, and on untouched digits by "
            f"{span(clean, '{:+z.1f}')}. Training on randomly changed digits does as well or "
            f"better under {len(leads) - leads.count(MATCHES)} of them.",
        ),
        ("Are findings better than random changes?", f"Accuracy is {each('changed', _ARMS[2])}."),
        ("Are they better than FGSM inputs?", f"Accuracy is {each('changed', _ARMS[3])}."),
    ]
    yields = (f"{spread(_gain(repeats, x, 'yield', _ARMS[0]), 1)} under {x}" for x in conditions)
    answer = f"Its yield moves, in points, by {', '.join(yields)}."
    section.answers.append(("Does a fresh search find less afterwards?", answer))
    if "MaXplore" in repeats[0]:
        noisy, plain = (_gain(repeats, "MaXplore", key, _ARMS[0]) for key in ("changed", "clean"))
        answer = (
            f"Against no extras, accuracy is {_said(plain)} on clean digits, and {_said(noisy)} "
            "under noise. A fresh search's yield moves by "
            f"{spread(_gain(repeats, 'MaXplore', 'yield', _ARMS[0]), 1)} points."
        )
        section.answers.append(("Do MaXplore's inputs help retraining?", answer))
    rows = [
        [name, arm, *(spread([own[name][arm][key] for own in repeats], 1) for key in _MEASURES)]
        for name in repeats[0]
        for arm in _ARMS
    ]
    section.table(["Condition", "Extras", *_MEASURES.values()], rows)
