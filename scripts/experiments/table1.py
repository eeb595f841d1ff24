"""Neurons are channels, as in the authors' code. Driving "accuracy" is 1 − MSE. The ImageNet test
images have no labels, so only their neurons are counted."""

from typing import Any

import numpy as np

import deepxplore as dx

from .lab import ALL, Lab, everything
from .section import DIFFERENT, PREFIXES, PUBLISHED, Section, listing, near

TITLE = "Table 1: the models"
DATASETS = ALL


def _test_set(lab: Lab, name: str) -> tuple[dx.Array, dx.Array | None]:
    if name == "drebin" and lab.size(True, True, False):  # Its seeds are the malware alone.
        from deepxplore_datasets.drebin.data import is_held_out, read_corpus

        corpus = read_corpus(lab.data(name))
        rows = np.array([np.isin(np.arange(len(corpus.features)), app) for app in corpus.apps])
        test = is_held_out(corpus.keys())
        return rows[test], corpus.labels[test]
    seeds = lab.sample(name, 2 if name == "imagenet" else lab.size(10_000, 500, 10))
    return everything(seeds), seeds.labels


def measure(lab: Lab, name: str) -> Any:
    (inputs, labels), rows = _test_set(lab, name), []
    for model in lab.models(name):
        scores, accuracy = model.scores(inputs), None
        if labels is not None:
            wrong = (
                (scores[:, 0] - labels) ** 2
                if name == "driving"
                else scores.argmax(axis=1) != labels
            )
            accuracy = 100 * (1 - float(wrong.mean()))
        neurons = sum(model.neurons.layers().values())
        rows.append(
            {"model": model.name, "neurons": neurons, "accuracy": accuracy, "n": len(inputs)}
        )
    return rows


def show(numbers: Any, section: Section) -> None:
    rows = []
    for name, models in numbers.items():
        published = [PUBLISHED["table1"]["models"][f"{PREFIXES[name]}_C{n}"] for n in (1, 2, 3)]
        theirs, ours = (
            [m["authors_accuracy_pct"] for m in published],
            [m["accuracy"] for m in models],
        )
        checks = [
            own is not None and near(own, other, 0.01)
            for own, other in zip(ours, theirs, strict=True)
        ]
        claim = f"Table 1: accuracy in %, {name}"
        section.claim(
            claim,
            listing(theirs),
            "no labels" if None in ours else listing(ours, "{:.2f}"),
            checks,
            DIFFERENT.get(name, ""),
        )
        rows += [
            [
                p["architecture"].strip("<>"),
                m["model"],
                p["neurons"],
                m["neurons"],
                p["authors_accuracy_pct"],
                listing([m["accuracy"]], "{:.2f}"),
            ]
            for p, m in zip(published, models, strict=True)
        ]
    section.table(
        ["Their model", "Our model", "Their neurons", "Ours", "Their accuracy", "Ours"], rows
    )
