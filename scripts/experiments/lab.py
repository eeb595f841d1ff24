"""What experiments work with: sizes, real data, models, and work that is kept between runs."""

import copy
import hashlib
import json
import os
import platform
import shutil
import time
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import deepxplore as dx
from deepxplore import toolkit
from deepxplore.core.environment import keras_backends

ALL = ("mnist", "pdf", "drebin", "driving", "imagenet")
FETCH = Path("<fetch>")
_CONCOLIC = toolkit.github_file(
    "TrustAI/DeepConcolic",
    "34ec8e8da5b3",
    "saved_models/mnist_complicated.h5",
    "sha256:044a7c7bccc255926124190bd3c09eaa55ddabe7ec149248451cdd508a173358",
)


def _write(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".part")
    partial.write_text(json.dumps(value, default=lambda array: array.tolist()) + "\n")
    partial.replace(path)


def _machine() -> dict[str, Any]:
    lines = Path("/proc/cpuinfo").read_text().splitlines() if Path("/proc/cpuinfo").exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    processor = next(iter(names), platform.processor())
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return {"processor": processor, "cores": cores, "system": platform.system()}


class Generated(NamedTuple):
    inputs: dx.Array
    seeds: dx.Array
    names: list[Any]
    iterations: list[int]


class Lab:
    """`size` is "paper", "full", "quick", or "tiny", which the tests use with embedded seeds."""

    def __init__(
        self,
        out: Path,
        size: str,
        weights: Path | None,
        datasets: Sequence[str],
        imagenet: str = "paper",
    ) -> None:
        self._imagenet = imagenet
        self.out, self._size, self._weights, self._datasets = out, size, weights, datasets
        self._work = out / "work" / f"{size}{'-authors' * bool(weights)}"
        self._models: dict[str, list[dx.Model]] = {}
        self._seeds: dict[str, dx.Seeds] = {}
        self.released = False
        """Whether searches follow the authors' protocol."""

    def size(self, full: Any, quick: Any, tiny: Any) -> Any:
        return {"quick": quick, "tiny": tiny}.get(self._size, full)

    def cut_down(self, name: str) -> bool:
        """Whether this data set gets fewer seeds and repeats than the others, to suit a CPU."""
        return name == "imagenet" and self._size != "paper"

    def carry_out(self, name: str, experiment: Any) -> None:
        """Measure the experiment's missing parts into `<name>.json`, one data set at a time."""
        path = self.out / f"{name}.json"
        parts = json.loads(path.read_text()) if path.exists() else {}
        for dataset in (own for own in experiment.DATASETS if own in self._datasets):
            setting = {
                "size": self._size,
                "weights": "authors'" if self._folder(dataset) else "ours",
            } | ({"models": self._imagenet} if dataset == "imagenet" else {})
            if dataset in parts:
                if any(parts[dataset].get(key) != value for key, value in setting.items()):
                    raise dx.InputError(
                        f"{path} was measured with other settings. Give another --out."
                    )
                print(f"{name} on {dataset} is kept in {path}; another --out measures it afresh.")
                continue
            print(f"{name} on {dataset} ...", flush=True)
            began, numbers = (
                time.perf_counter(),
                {"numbers": experiment.measure(self, dataset)},
            )
            if getattr(experiment, "BOTH_PROTOCOLS", False):
                (theirs := copy.copy(self)).released = True
                numbers["released"] = experiment.measure(theirs, dataset)
            backend = keras_backends()[0]
            parts = json.loads(path.read_text()) if path.exists() else {}  # Others may run too.
            parts[dataset] = {
                **setting,
                "date": date.today().isoformat(),
                "seconds": round(time.perf_counter() - began, 1),
                "versions": {n: version(n) for n in ("deepxplore", backend, "keras", "numpy")},
                "machine": _machine(),
                **numbers,
            }
            _write(path, parts)

    def _folder(self, dataset: str) -> Path | None:
        """The authors' weights, where there are any and they are wanted."""
        if not self._weights or dataset not in ("mnist", "pdf"):
            return None
        if self._weights == FETCH:
            return dx.load_dataset(dataset).fetch_authors_weights()
        if not (self._weights / dataset).is_dir():
            raise dx.InputError(
                f"{self._weights} has no {dataset}/ folder. Put Model1.h5 to 3 there."
            )
        return self._weights / dataset

    def models(self, name: str) -> list[dx.Model]:
        if name not in self._models:
            chosen = self._imagenet if name == "imagenet" else None
            self._models[name] = dx.load_dataset(name).models(self._folder(name), chosen)
        return self._models[name]

    def concolic_model(self) -> dx.Model:
        """DeepConcolic's own, from concolic/ beside the authors' weights, or else fetched."""
        if self._size == "tiny":
            return self.models("mnist")[0]
        folder = (self._weights or FETCH).parent / "concolic"
        if not (folder / _CONCOLIC.name).exists():
            toolkit.download([_CONCOLIC], folder := self._work)
        return dx.load_model(folder / _CONCOLIC.name, preprocess="unit")

    def data(self, name: str) -> Path:
        dataset = dx.load_dataset(name)
        if dataset.find_data() is None:
            dataset.fetch(dataset.data_folder)
        return dataset.data_folder

    def seeds(self, name: str) -> dx.Seeds:
        """The real test inputs, fetched if need be. Stand-ins serve only the tests."""
        if name not in self._seeds:
            dataset = dx.load_dataset(name)
            real = self._size != "tiny"
            self._seeds[name] = (
                dataset.seeds(self.data(name)) if real else dataset.embedded_seeds(None)
            )
        return self._seeds[name]

    def sample(self, name: str, count: int, seed: int = 0) -> dx.Seeds:
        seeds = self.seeds(name)
        return seeds.select(np.random.default_rng(seed).permutation(len(seeds))[:count])

    def training_digits(self) -> dx.Seeds:
        training = (
            None
            if self._size == "tiny"
            else dx.load_dataset("mnist").training_inputs(self.data("mnist"))
        )
        if training is None and self._size != "tiny":
            raise dx.InputError(
                "The MNIST folder has no training set. Run `deepxplore fetch mnist`."
            )
        return (
            training.select(range(self.size(60_000, 3000, 0)))
            if training
            else self.sample("mnist", 300, 1)
        )

    def paper_method(self, name: str, **changes: Any) -> dx.DeepXplore:
        """Table 2's settings. The paper has no iteration limit; ours is the authors' usual 50."""
        defaults = dx.load_dataset(name).defaults
        settings = {key: getattr(defaults, key) for key in ("lambda1", "lambda2", "step")}
        settings |= {"iterations": self.size(50, 50, 12), "target": None, **changes}
        if not self.released:
            return dx.DeepXplore(**settings)
        theirs = {
            key: getattr(defaults, f"released_{key}") for key in ("unit", "light_gain", "scores")
        }
        return dx.Released(**settings, **theirs)

    def search(self, name: str, key: str, count: int, **options: Any) -> dx.Run:
        """A search with the paper's defaults (lighting, for images), kept under `key`."""
        dataset, folder = (
            dx.load_dataset(name),
            self._work / "runs" / f"{name}-{key}{'-released' * self.released}",
        )
        if (folder / "run.json").exists() and dx.Run(folder).complete:
            return dx.Run(folder)
        shutil.rmtree(folder, ignore_errors=True)  # Times count, so a broken search starts again.
        models, seeds = options.pop("models", None) or self.models(name), options.pop("seeds", None)
        defaults = {
            "constraint": dataset.constraint() or "lighting",
            "oracle": dataset.oracle(),
            "method": self.paper_method(name),
        }
        options = defaults | options
        return dx.explore(
            models, seeds or self.seeds(name), max_seeds=count, out=folder, report=False, **options
        )

    def generated(self, name: str, run: dx.Run, seeds: dx.Seeds | None = None) -> "Generated":
        """A run's findings, or under the authors' protocol what it claims."""
        seeds = seeds or self.seeds(name)
        if not self.released:
            return Generated(
                run.inputs(), run.seeds(), [f.seed for f in run], [f.iterations for f in run]
            )
        lines = [
            row for own in ("found", "not_found") for row in run.rows(own) if "claimed_file" in row
        ]
        lines.sort(key=lambda row: row["visit"])
        names, positions = (
            [row["seed"] for row in lines],
            {own: at for at, own in enumerate(seeds.names)},
        )
        starts = seeds.load([positions[own] for own in names])
        inputs = np.reshape(
            [np.load(run.folder / row["claimed_file"]) for row in lines], starts.shape
        )
        return Generated(inputs, starts, names, [row["iterations"] for row in lines])

    def kept(self, key: str, compute: Callable[[], Any]) -> Any:
        """A JSON value that is computed once."""
        path = self._work / f"{key}.json"
        if not path.exists():
            _write(path, compute())
        return json.loads(path.read_text())

    def trained(self, key: str, train: Callable[[], Any]) -> dx.Model:
        """A digit classifier that is trained once."""
        path = self._work / f"{hashlib.sha256(key.encode()).hexdigest()[:12]}.keras"
        if not path.exists():
            self._work.mkdir(parents=True, exist_ok=True)
            self.models("mnist")  # This imports TensorFlow without its log noise.
            train().save(self._work / "partial.keras")
            (self._work / "partial.keras").replace(path)
        return dx.load_model(path, preprocess="unit", name=key)


def everything(seeds: dx.Seeds) -> dx.Array:
    return seeds.load(range(len(seeds)))


def like(seeds: dx.Seeds, inputs: dx.Array) -> dx.Seeds:
    """Other inputs of the same kind as `seeds`."""
    return dx.Seeds(seeds.space, range(len(inputs)), inputs.__getitem__)


def outline(run: dx.Run) -> dict[str, Any]:
    """What every experiment records of a search."""
    facts = {key: run.info[key] for key in ("settings", "random_seed", "counts", "model_calls")}
    reasons = Counter(row["reason"] for row in run.rows("not_found"))
    return {**facts, "reasons": reasons, "seconds": run.info["seconds"]["search"]}
