"""The benchmark of ADF (Zhang et al., ICSE 2020): its network, on its coding of Census, Bank and
German Credit, with one protected column at a time. The networks are our own training. Each search
starts from up to 2,000 real rows that are not yet discriminated, and its findings must be possible
records. Guided search gets five steps a seed. Random and symbolic search get the fewest steps with
which they make as many model calls. Unfairness is the discriminated share of 10,000 uniformly
random rows, as in the paper, and of the real rows. Retraining adds the findings
of a longer search, and their twins."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import deepxplore as dx
from deepxplore import toolkit
from samples.people import coded

from .lab import Lab
from .section import PUBLISHED, Section
from .verdicts import direction, level

TITLE = "Fairness: the ADF benchmark"
DATASETS = ("adult", "bank", "german")
PROTECTED = {"adult": ("age", "race", "sex"), "bank": ("age",), "german": ("age", "sex")}
_STEPS = 5


def _network(rows: Any, labels: dx.Array, epochs: int) -> dx.Model:
    keras = toolkit.keras
    keras.utils.set_random_seed(0)
    scaler = keras.layers.Normalization(mean=rows.mean().to_numpy(), variance=rows.var().to_numpy())
    hidden = [keras.layers.Dense(units, "relu") for units in (64, 32, 16, 8, 4)]
    head = keras.layers.Dense(2, "softmax")
    network = keras.Sequential([keras.Input(rows.shape[1:]), scaler, *hidden, head])
    network.compile(
        keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", steps_per_execution=64
    )
    network.fit(rows.to_numpy(), labels, 128, epochs=epochs, verbose=0)
    return dx.load_model(network, output="softmax")


def _discriminated(model: dx.Model, rows: dx.Array, column: int, values: dx.Array) -> dx.Array:
    answers = [
        model.scores(np.where(np.arange(rows.shape[1]) == column, own, rows)).argmax(1)
        for own in values
    ]
    return np.ptp(answers, axis=0) > 0


def _one_column(lab: Lab, model: dx.Model, rows: Any, labels: dx.Array, name: str) -> Any:
    real, column, rng = rows.to_numpy(float), rows.columns.get_loc(name), np.random.default_rng(0)
    values = np.unique(real[:, column])
    already = _discriminated(model, real, column, values)
    uniform = rng.integers(real.min(axis=0), real.max(axis=0) + 1, (10_000, real.shape[1]))

    def rates(own: dx.Model) -> dict[str, float]:
        return {
            "random": _discriminated(own, uniform, column, values).mean(),
            "real": _discriminated(own, real, column, values).mean(),
            "accuracy": (own.scores(real).argmax(axis=1) == labels).mean(),
        }

    def search(scratch: str, method: Any, count: int, shrink: bool = False) -> tuple[Any, dx.Run]:
        out = Path(scratch, f"{method.name}-{method.iterations}-{count}")
        own = dx.fairness(
            model,
            rows[~already],
            name,
            method=method,
            max_seeds=count,
            shrink=shrink,
            out=out,
            report=False,
        )
        info = own.run.info
        tried = sum(
            row["iterations"] for status in ("found", "not_found") for row in own.run.rows(status)
        )
        return {
            "steps": method.iterations,
            "seeds": info["counts"]["seeds"],
            "found": own.found,
            "distinct": own.distinct,
            "tried": tried,
            "calls": info["model_calls"],
            "seconds": info["seconds"]["search"],
        }, own.run

    count, searches = lab.size(2000, 200, 20), {}
    with tempfile.TemporaryDirectory() as scratch:
        searches["guided"] = search(scratch, dx.Guided(iterations=_STEPS), count)[0]
        for kind in (dx.Random, dx.Symbolic):
            for steps in range(1, 200):
                searches[kind.name] = search(scratch, kind(iterations=steps), count)[0]
                if searches[kind.name]["calls"] >= searches["guided"]["calls"]:
                    break
        searches["symbolic, 20 steps"] = search(scratch, dx.Symbolic(), count // 4)[0]
        searches["guided, at length"], run = search(scratch, dx.Guided(iterations=10), 5 * count)
        searches["default"] = search(scratch, dx.Guided(), 5 * count, shrink=True)[0]
        extra, extra_labels = run.question.examples(run, [model])
    retrained = dx.retrain(
        model,
        np.concatenate([real, extra]),
        np.concatenate([labels, extra_labels]),
        epochs=lab.size(3, 1, 1),
        learning_rate=1e-3,
    )
    return {"searches": searches, "before": rates(model), "after": rates(retrained)}


def measure(lab: Lab, name: str) -> Any:
    rows, labels = coded(name)
    model = _network(rows, labels, lab.size(200 if len(rows) < 1000 else 20, 5, 1))
    return {own: _one_column(lab, model, rows, labels, own) for own in PROTECTED[name]}


def show(numbers: Any, section: Section) -> None:
    cases = {f"{name}, {own}": case for name, each in numbers.items() for own, case in each.items()}
    published = PUBLISHED["adf"]["cases"]

    def success(search: Any) -> str:
        return f"{100 * search['found'] / max(search['tried'], 1):.1f}"

    section.text("Success is the share of the inputs tried that are discriminated, in per cent.")
    section.table(
        ["Case", "Published: ADF", "Published: symbolic", "Guided", "Symbolic, 20 steps", "Random"],
        (
            [
                name,
                published[name]["success"],
                published[name]["symbolic_success"],
                *(
                    success(case["searches"][own])
                    for own in ("guided", "symbolic, 20 steps", "random")
                ),
            ]
            for name, case in cases.items()
        ),
    )
    section.text("Seeds with a finding on equal model calls, with the calls in thousands:")
    methods = ("guided", "random", "symbolic")
    section.table(
        [
            "Case",
            "Seeds",
            *map(str.capitalize, methods),
            "Guided: no near copies",
            "Findings/s",
            "Findings/s, shrunk",
        ],
        (
            [
                name,
                own["guided"]["seeds"],
                *(f"{own[m]['found']:,} ({own[m]['calls'] / 1000:.0f})" for m in methods),
                own["guided"]["distinct"],
                *(
                    f"{own[m]['found'] / own[m]['seconds']:,.0f}"
                    for m in ("guided, at length", "default")
                ),
            ]
            for name, own in ((name, case["searches"]) for name, case in cases.items())
        ),
    )
    section.text(
        "The rates are of guided searches on up to 10,000 seeds: with ten steps, and with the "
        "default of 100 steps and shrinking. Each "
        "includes counting the real rows and saving each finding with its twin. The best published "
        "rate is EIDIG's 50 a second. Unfairness and accuracy in per cent, before and "
        "after retraining:"
    )
    section.table(
        ["Case", "Published, random rows", "Random rows", "Real rows", "Accuracy"],
        (
            [
                name,
                " to ".join(map(str, published[name]["unfairness"])),
                *(
                    f"{100 * case['before'][key]:.1f} to {100 * case['after'][key]:.1f}"
                    for key in ("random", "real", "accuracy")
                ),
            ]
            for name, case in cases.items()
        ),
    )
    less = [
        1 - case["after"]["random"] / max(case["before"]["random"], 1e-9) for case in cases.values()
    ]
    section.claim(
        "Retraining lowers unfairness",
        "by 57% on average",
        f"by {np.mean(less):.0%} on average",
        [*map(direction, less), level(float(np.mean(less)), 0.57)],
    )
