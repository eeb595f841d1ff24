"""Neurons are channels, as in the authors' code. Driving "accuracy" is 1 − MSE. The ImageNet test
images have no labels, so only their neurons are counted."""

from typing import Any

import numpy as np

import deepxplore as dx

from .figures import beside, span
from .lab import ALL, Lab, everything
from .section import NAMES, Section, by_model, published_model
from .verdicts import level

TITLE = "Table 1: the models"
DATASETS = ALL
WHY = """Each image model has the paper's number of neurons. The table models have two more, because
we count their two output scores."""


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
        pairs = []
        for at, model, own in by_model(name, models):
            theirs, accuracy = published_model("table1", name, at), own["accuracy"]
            pairs += [(accuracy, theirs["authors_accuracy_pct"])] * (accuracy is not None)
            shown = "not measured" if accuracy is None else f"{accuracy:.2f}"
            neurons = beside(f"{own['neurons']:,}", f"{theirs['neurons']:,}")
            rows.append(
                [NAMES[name], model, neurons, beside(shown, theirs["authors_accuracy_pct"])]
            )
        if pairs:
            ours, published = (span(side, "{:.1f}%") for side in zip(*pairs, strict=True))
            section.claim("Accuracy", published, ours, [level(*pair, 0.01) for pair in pairs], name)
    section.table(["Data set", "Model", "Neurons", "Accuracy, %"], rows)
