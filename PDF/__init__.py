"""PDF: three malware detectors on the 135 PDFrate features."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import deepxplore as dx
from deepxplore import toolkit

from . import data as rows
from .features import WEIGHTS, Statistics


class Pdf(dx.Dataset):
    name = "pdf"
    model_count = 3
    defaults = dx.Defaults(lambda1=2, step=0.1)
    published_yields = (1103 / 2000, 789 / 2000, 1253 / 2000)
    authors_weights = toolkit.authors_weights(
        "PDF",
        "25ea1f4241fd13cce169a63f2ec0b06235fa31c2421811a25d4c1c07b4b16f90",
        "8fb39f52e1e2b1d9d71a6b09a6cbc74dfe0755cbfb75a3be6b9b0f7c0fed82f3",
        "ef806a77e37b58441e2da2843a7fe03286c65365691fba15728c8562ed31d86a",
    )
    why_yields_differ = "The paper gives no unit for its step, and ours is a standard deviation"
    rule = "33 features may only rise, 35 may change and 67 stay as they are"
    stand_in = "generated rows, sampled from per-class statistics"

    def build_models(self, weights: Path | None, model_set: str) -> list[dx.Model]:
        from .models import builders

        networks = toolkit.load_networks(weights or WEIGHTS, builders(Statistics.load(weights)))
        names = ("benign", "malicious")
        return [
            dx.load_model(network, output="softmax", class_names=names, exclude_layers=["scaler"])
            for network in networks
        ]

    def read_seeds(self, data: Path, weights: Path | None) -> dx.Seeds:
        statistics = Statistics.load(weights)
        test = rows.read_rows(data, rows.TEST, statistics.names)
        return dx.Seeds(
            statistics.space(), test.files, test.values.__getitem__, str(data), labels=test.labels
        )

    def embedded_seeds(self, weights: Path | None) -> dx.Seeds:
        return Statistics.load(weights).generate(500)

    def constraint(self, weights: Path | None = None) -> dx.Constraint:
        return dx.Features(Statistics.load(weights).rules())

    def fetch(self, folder: Path) -> None:
        toolkit.download(rows.remote_files(), folder)

    def train(self, data: Path, out: Path, seed: int, epochs: int | None) -> Mapping[str, Any]:
        from .training import train

        return train(data, out, seed, epochs or 10)


DATASET = Pdf()
