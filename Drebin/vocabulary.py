"""The features that a set of weights was trained on, stored beside them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import deepxplore as dx
from deepxplore import toolkit

WEIGHTS = Path(__file__).parent / "weights"
CLASSES = ("malware", "benign")
"""In the authors' order."""
MALWARE, BENIGN = 0, 1
_FILE = "vocabulary.json"


@dataclass(frozen=True)
class Vocabulary:
    names: list[str]
    manifest: list[int]
    """The indices of the features that come from an app's manifest."""
    frequencies: list[list[float]]
    """[class][feature]: the share of training apps that have the feature."""

    @classmethod
    def load(cls, weights: Path | None) -> "Vocabulary":
        path = (weights or WEIGHTS) / _FILE
        remedy = (
            "Drebin weights need the vocabulary that `deepxplore train drebin` saves with them."
        )
        with toolkit.reading(path, "a vocabulary", remedy):
            return cls(**json.loads(path.read_text()))

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(vars(self)) + "\n")

    def seeds(
        self, apps: Sequence[dx.Array], names: Sequence[str] | range, source: str
    ) -> dx.Seeds:
        """Malware seeds from the indices of their features. A row is made only when it is read."""

        def read(position: int) -> dx.Array:
            row = np.zeros(len(self.names), np.float32)
            row[apps[position]] = 1
            return row

        def identify(position: int) -> str:
            return hashlib.sha256(np.sort(apps[position]).tobytes()).hexdigest()[:16]

        labels = np.full(len(apps), MALWARE)
        return dx.Seeds(
            dx.Space.binary(self.names), names, read, source, labels=labels, identify=identify
        )

    def generate(self, count: int) -> dx.Seeds:
        rng, shares = np.random.default_rng(0), np.array(self.frequencies[MALWARE])
        apps = [np.flatnonzero(rng.random(len(shares)) < shares) for _ in range(count)]
        return replace(self.seeds(apps, range(count), "generated rows"), generated=True)
