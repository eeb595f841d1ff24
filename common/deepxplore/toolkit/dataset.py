"""Data sets are plug-ins, found through the entry-point group `deepxplore.datasets`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from ..constraints import Constraint
from ..core.errors import InputError
from ..core.files import must_exist
from ..models.base import Model
from ..oracles import Labels, Oracle
from ..readers.seeds import Seeds
from .download import INCOMPLETE, Remote, download


@dataclass(frozen=True)
class Defaults:
    """A data set's settings. The first four are those of the paper's Table 2."""

    lambda1: float = 1.0
    lambda2: float = 0.1
    step: float | None = 10.0
    threshold: float = 0.0
    window: tuple[int, int] = (10, 10)
    patch: tuple[int, int] = (6, 6)
    shrink: bool | None = None
    """Whether the command line shrinks findings. None leaves that to the method."""
    released_unit: float = 1.0
    released_light_gain: float = 1.0
    released_scores: str = "logits"
    """These three are as `Released` describes them."""


class Dataset(ABC):
    """Describes a data set: its models, seeds, constraint, oracle and defaults.

    Import TensorFlow only inside methods, so that `--help` stays quick.
    """

    name: str
    defaults = Defaults()
    image_shape: tuple[int, int, int] | None = None
    """None for a data set of feature rows, which has a constraint of its own."""
    rule = ""
    """That constraint, in words."""
    model_sets: tuple[str, ...] = ("default",)
    model_count: int | None = None
    """If given, a wrong -t is refused before the models load."""
    stand_in: str
    """What the embedded seeds are, in words."""
    published_yields: tuple[float, ...] = ()
    """The share of the seeds with a difference in the paper's Table 2, for each target model."""
    why_yields_differ = ""
    authors_weights: tuple[Remote, ...] = ()

    @abstractmethod
    def build_models(self, weights: Path | None, model_set: str) -> list[Model]:
        """The models, with the project's own weights unless a folder is given."""

    @abstractmethod
    def read_seeds(self, data: Path, weights: Path | None) -> Seeds:
        """The test inputs under `data`."""

    @abstractmethod
    def embedded_seeds(self, weights: Path | None) -> Seeds:
        """A few inputs that need no download."""

    @abstractmethod
    def fetch(self, folder: Path) -> None:
        """Download the data into `folder`."""

    def train(self, data: Path, out: Path, seed: int, epochs: int | None) -> Mapping[str, Any]:
        """Train the models, save them in `out`, and return what was measured."""
        raise InputError(f"The {self.name} models are pretrained, so there is nothing to train.")

    def training_inputs(self, data: Path) -> Seeds | None:
        """The inputs to profile neurons on, if the data set has them under `data`."""
        return None

    def constraint(self, weights: Path | None = None) -> Constraint | None:
        """The data set's own constraint, if it has one."""
        return None

    def oracle(self, tolerance: float | None = None) -> Oracle:
        if tolerance is not None:
            raise InputError(f"The {self.name} models are classifiers. Leave out --tolerance.")
        return Labels()

    def models(
        self, weights: str | Path | None = None, model_set: str | None = None
    ) -> list[Model]:
        if model_set not in (None, *self.model_sets):
            choices = ", ".join(self.model_sets)
            raise InputError(f"{self.name} has no models {model_set!r}. Choose from {choices}.")
        folder = None if weights is None else must_exist(Path(weights))
        return self.build_models(folder, model_set or self.model_sets[0])

    def seeds(self, data: str | Path | None = None, weights: str | Path | None = None) -> Seeds:
        """Seeds from `data`, else from the data folder, else the embedded ones."""
        return self.seeds_in(self.find_data(data), weights)

    def seeds_in(self, path: Path | None, weights: str | Path | None = None) -> Seeds:
        """Those in this folder, or without one the embedded ones."""
        folder = None if weights is None else Path(weights)
        if path is not None:
            seeds = self.read_seeds(path, folder)
            return replace(seeds, notes=(*seeds.notes, *filter(None, [self.missing_part(path)])))
        notice = (
            f"No {self.name} data is at hand, so the seeds are {self.stand_in}. "
            f"`deepxplore fetch {self.name}` gets the real test data."
        )
        return replace(self.embedded_seeds(folder), source=self.stand_in, stand_in=notice)

    def missing_part(self, data: Path) -> str:
        """A sentence if the download into this folder did not finish."""
        if not (data.is_dir() and (data / INCOMPLETE).exists()):
            return ""
        return (
            f"{data} holds only a part of the data. `deepxplore fetch {self.name}` gets the rest."
        )

    def fetch_authors_weights(self) -> Path:
        if not self.authors_weights:
            raise InputError(f"There are no weights of the authors to fetch for {self.name}.")
        download(self.authors_weights, folder := data_root() / "authors-weights" / self.name)
        return folder

    @property
    def data_folder(self) -> Path:
        return data_root() / self.name

    def find_data(self, data: str | Path | None = None) -> Path | None:
        """`data`, which must exist; else the data folder, unless it is missing or empty."""
        if data is not None:
            path = must_exist(Path(data))
            return path / self.name if (path / self.name).is_dir() else path
        folder = self.data_folder
        return folder if any(path.is_file() for path in folder.rglob("[!.]*")) else None


def data_root() -> Path:
    from platformdirs import user_cache_dir

    return Path(os.environ.get("DEEPXPLORE_DATA") or user_cache_dir("deepxplore")).expanduser()


def dataset_names() -> list[str]:
    return sorted(entry_points(group="deepxplore.datasets").names)


def load_dataset(name: str) -> Dataset:
    """The data set of this name, in any letter case."""
    for entry_point in entry_points(group="deepxplore.datasets", name=name.lower()):
        dataset: Dataset = entry_point.load()
        return dataset
    raise InputError(f"There is no data set {name!r}. Choose from {', '.join(dataset_names())}.")
