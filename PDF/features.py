"""What training learns about the features: their scale, their range, and how they may change."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

import deepxplore as dx
from deepxplore import toolkit

WEIGHTS = Path(__file__).parent / "weights"
_FILE = "statistics.json"

# After Šrndić and Laskov: content can be appended to a PDF, and its metadata rewritten.
_RISING = re.compile(r"size|count_(?!image_total|stream_diff).*")
_FREE = re.compile(
    r"(author|creator|keywords|producer|subject|title)_(dot|lc|num|oth|uc)"
    r"|(createdate|moddate)_(ts|tz)|version"
)
# Where their limits are tighter than the training files' extremes.
_LEAST = {"createdate_ts": 0, "moddate_ts": 0, "version": 1}
_MOST = {"size": 10_000_000}


@dataclass(frozen=True)
class Statistics:
    names: list[str]
    mean: list[float]
    deviation: list[float]
    low: list[float]
    high: list[float]
    whole: list[bool]
    quantiles: list[list[list[float]]]
    """[class][level][feature], at the levels 5%, 15%, ... 95%."""

    @classmethod
    def measure(cls, names: list[str], values: dx.Array, labels: dx.Array) -> "Statistics":
        deviation, levels = values.std(axis=0), np.linspace(0.05, 0.95, 10)
        quantiles = [np.quantile(values[labels == label], levels, axis=0) for label in (0, 1)]
        return cls(
            names,
            values.mean(axis=0).tolist(),
            np.where(deviation > 0, deviation, 1).tolist(),
            values.min(axis=0).tolist(),
            values.max(axis=0).tolist(),
            np.all(values == np.rint(values), axis=0).tolist(),
            np.round(quantiles, 3).tolist(),
        )

    @classmethod
    def load(cls, weights: Path | None) -> "Statistics":
        """Those saved with the weights. The authors' weights have none, and get ours."""
        path = (weights or WEIGHTS) / _FILE
        if weights and not path.exists() and not (weights / "Model1.safetensors").exists():
            path = WEIGHTS / _FILE
        with toolkit.reading(path, "feature statistics", "Run `deepxplore train pdf` again."):
            return cls(**json.loads(path.read_text()))

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(asdict(self)) + "\n")

    def space(self) -> dx.Space:
        low, high, grid, scale = np.array([self.low, self.high, self.whole, self.deviation], float)
        return dx.Space("table", (len(self.names),), low, high, grid, scale, self.names)

    def rules(self) -> dict[str, dx.Rule]:
        rules = {}
        for name, low, high in zip(self.names, self.low, self.high, strict=True):
            rules[name] = dx.Rule(frozen=True)
            if _RISING.fullmatch(name) or _FREE.fullmatch(name):
                rules[name] = dx.Rule(
                    min=_LEAST.get(name, low),
                    max=_MOST.get(name, high),
                    integer=True,
                    direction="increase" if _RISING.fullmatch(name) else "both",
                )
        return rules

    def generate(self, count: int) -> dx.Seeds:
        """Rows whose features are drawn independently from their class's quantiles."""
        rng, quantiles = np.random.default_rng(0), np.array(self.quantiles)
        labels, width = np.arange(count) % 2, len(self.names)
        levels = rng.integers(quantiles.shape[1], size=(count, width))
        values = quantiles[labels[:, None], levels, np.arange(width)]
        values = np.where(self.whole, np.rint(values), values)
        return dx.Seeds(
            self.space(), range(count), values.__getitem__, generated=True, labels=labels
        )
