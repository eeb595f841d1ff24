"""Drebin: three Android malware detectors on binary features."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import deepxplore as dx
from deepxplore import toolkit

from .data import FIGSHARE_ARTICLE, malware_seeds
from .vocabulary import CLASSES, WEIGHTS, Vocabulary


class Drebin(dx.Dataset):
    name = "drebin"
    model_count = 3
    # The coverage term adds features that no disagreement needs; shrinking drops them again.
    defaults = dx.Defaults(lambda2=0.5, step=None, shrink=True)
    published_yields = (2000 / 2000, 2000 / 2000, 2000 / 2000)
    why_yields_differ = "Our models have 215 features, and theirs 545,333"
    rule = "only manifest features change, and only from 0 to 1"
    stand_in = "generated malware rows, sampled from per-class statistics"

    def build_models(self, weights: Path | None, model_set: str) -> list[dx.Model]:
        from .models import builders

        width = len(Vocabulary.load(weights).names)
        networks = toolkit.load_networks(weights or WEIGHTS, builders(width))
        return [
            dx.load_model(network, output="softmax", class_names=CLASSES) for network in networks
        ]

    def read_seeds(self, data: Path, weights: Path | None) -> dx.Seeds:
        return malware_seeds(data, Vocabulary.load(weights))

    def embedded_seeds(self, weights: Path | None) -> dx.Seeds:
        return Vocabulary.load(weights).generate(500)

    def constraint(self, weights: Path | None = None) -> dx.Constraint:
        return dx.Additions(Vocabulary.load(weights).manifest)

    def fetch(self, folder: Path) -> None:
        toolkit.download(toolkit.figshare_article(FIGSHARE_ARTICLE), folder)

    def train(self, data: Path, out: Path, seed: int, epochs: int | None) -> Mapping[str, Any]:
        from .training import train

        return train(data, out, seed, epochs)


DATASET = Drebin()
