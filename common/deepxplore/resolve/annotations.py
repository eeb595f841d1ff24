"""`--labels` for detectors: annotations, with their categories as the models' classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.text import plural, some_of
from ..models.base import Model
from ..models.spec import Source
from ..oracles import Oracle
from ..readers.photos import read_annotations
from ..readers.seeds import Seeds
from ..readers.tables import fold

_SAMPLE = 16


@dataclass(frozen=True)
class Annotations:
    """`truths` has an answer per seed, or None."""

    source: str
    truths: list[Any]
    categories: dict[int, str]
    are_values = False

    @classmethod
    def of(cls, labels: Any, seeds: Seeds) -> "Annotations":
        return cls(str(labels), *read_annotations(labels, seeds))

    def numbered(self, classes: Mapping[str, int]) -> Array:
        def renumbered(truth: dict[str, Any]) -> dict[str, Any]:
            return truth | {"labels": [classes[self.categories[at]] for at in truth["labels"]]}

        return np.array([renumbered(truth) if truth else np.nan for truth in self.truths], object)

    def resolve(
        self,
        seeds: Seeds,
        models: Sequence[Model],
        oracle: Oracle,
        class_names: Sequence[str],
        stored: Mapping[str, int],
        notes: list[str],
    ) -> tuple[Array, dict[str, int], Source]:
        """As `Written.resolve`."""
        used = {at for truth in self.truths if truth for at in truth["labels"]}
        if unknown := sorted(used - self.categories.keys()):
            raise InputError(f"{self.source} uses the category {unknown[0]} but lacks it. Add it.")
        notes.append("For detectors, accuracy is the F1 score of the boxes, averaged over seeds.")
        if missing := self.truths.count(None):
            notes.append(
                f"No annotations for {plural(missing, 'seed')}; accuracy is of the others."
            )
        if stored:
            return self.numbered(stored), dict(stored), "declared"
        if not class_names:
            classes = self._borne_out(seeds, models[0], oracle, notes)
            return self.numbered(classes), classes, "tested"
        places = {fold(name): at for at, name in enumerate(class_names)}
        if lost := [self.categories[at] for at in used if fold(self.categories[at]) not in places]:
            raise InputError(
                f"The categories in {self.source} include {some_of(sorted(lost), 4)}, which fit no "
                f"class of model {models[0].name}. Name its classes with --class-names FILE."
            )
        classes = {x: places[fold(x)] for x in self.categories.values() if fold(x) in places}
        return self.numbered(classes), classes, "declared"

    def _borne_out(
        self, seeds: Seeds, model: Model, oracle: Oracle, notes: list[str]
    ) -> dict[str, int]:
        """Some detectors give COCO's ids, which have gaps, and others count the categories."""
        names = [self.categories[at] for at in sorted(self.categories)]
        readings = {
            "by id": {name: at for at, name in self.categories.items()},
            "by id, less one": {name: at - 1 for at, name in self.categories.items()},
            "in order, from 0": {name: at for at, name in enumerate(names)},
            "in order, from 1": {name: at for at, name in enumerate(names, 1)},
        }
        rows = [at for at, truth in enumerate(self.truths) if truth][:_SAMPLE]
        answers = [oracle.answers(model.scores(seeds.load([at]))[None]).item() for at in rows]
        fits = {
            how: oracle.is_right(oracle.as_answers(answers), self.numbered(classes)[rows]).mean()
            for how, classes in readings.items()
        }
        best = max(fits, key=fits.__getitem__)
        others = (
            how
            for how in fits
            if (self.numbered(readings[how]) != self.numbered(readings[best]))[
                [bool(x) for x in self.truths]
            ].any()
        )
        if fits[best] < 0.05 + max((fits[how] for how in others), default=0):
            raise InputError(
                f"Which class of model {model.name} is which category in {self.source} is unclear. "
                "Name its classes with --class-names FILE."
            )
        notes.append(f"Categories are matched to classes {best}, as the first model bears out.")
        return readings[best]
