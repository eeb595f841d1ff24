"""`--labels`: each seed's true answer, as a class of the models or as a value."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.text import CONFIRMED, plural, some_of
from ..models.base import Model
from ..models.spec import Source
from ..oracles import Oracle
from ..readers.labels import read_labels
from ..readers.names import read_class_aliases
from ..readers.seeds import Seeds
from ..readers.tables import fold

_FROM_THE_SEEDS = ("folders", "dataset")
_SYNSET = re.compile(r"n\d{8}")
_SAMPLE = 64
_BY_NAME = "by name"
Readings = dict[str, dict[str, int]]
"""Ways in which labels may stand for classes: from a few words on each, to the class by label."""


@dataclass(frozen=True)
class Written:
    """Labels as the user wrote them.

    Attributes:
        distinct, codes: The texts, and each seed's place among them. "" is no label.
        classes: All labels that there are, which may be more than the seeds have.
        are_folders: Folders are numbered alphabetically by some tools, even if they are numbers.
    """

    source: str
    distinct: list[str]
    codes: Array
    classes: list[str]
    are_folders: bool

    @classmethod
    def of(cls, labels: Any, seeds: Seeds) -> "Written":
        source, listed = (
            str(labels) if isinstance(labels, str | Path) else "labels",
            seeds.class_names,
        )
        if source not in _FROM_THE_SEEDS and not seeds.label_column:
            texts, listed = np.array([*map(_text, read_labels(labels, seeds.names))]), ()
        elif seeds.labels is None:
            raise InputError(
                f"{seeds.source} has no folder per class, and no labels of its own. Sort the "
                "images into folders, or give --labels FILE."
            )
        else:
            values, places = np.unique(seeds.labels, return_inverse=True)
            names = [_text(value) for value in values.tolist()]
            texts = np.array([name and listed[int(name)] for name in names] if listed else names)[
                places
            ]
        distinct, codes = np.unique(texts, return_inverse=True)
        if not (present := [text for text in distinct.tolist() if text]):
            raise InputError(f"No seed has a label in {source}. Check it.")
        return cls(source, distinct.tolist(), codes, [*listed] or present, source == "folders")

    @property
    def present(self) -> list[str]:
        return [text for text in self.distinct if text]

    @property
    def are_values(self) -> bool:
        """Whether they cannot be the two classes of a single score."""
        return len(_numbers(self.present)) == len(self.present) > 2

    def resolve(self, *arguments: Any) -> tuple[Array, dict[str, int], Source]:
        return resolve_labels(self, *arguments)

    def numbers(self, by_label: Mapping[str, float]) -> Array:
        """One per seed, and NaN where it has no label."""
        return np.array([by_label.get(text, np.nan) for text in self.distinct], float)[self.codes]


def resolve_labels(
    written: Written,
    seeds: Seeds,
    models: Sequence[Model],
    oracle: Oracle,
    class_names: Any,
    stored: Mapping[str, int],
    notes: list[str],
) -> tuple[Array, dict[str, int], Source]:
    """A number per seed, the class of each label, and where that came from.

    Args:
        class_names: Those that were given or that a model declares, or their file.
        stored: The classes that a run gave the labels.
    """
    head, present = models[0].spec.heads[0], written.present
    one_number = head.task == "classes" or head.width == 1
    if len(models[0].spec.heads) > 1 or not oracle.takes_labels or not one_number:
        raise InputError(
            "Labels are for models that give one class or one value. Choose such an output with "
            "--output, or leave out --labels."
        )
    if "" in written.distinct:
        missing = int((written.codes == 0).sum())
        notes.append(f"No label for {plural(missing, 'seed')}; accuracy is of the others.")
    if head.task != "classes":
        if odd := [repr(text) for text in present if text not in _numbers([text])][:4]:
            raise InputError(
                f"Model {models[0].name} gives values, but {written.source} has {', '.join(odd)}. "
                "Give numbers."
            )
        return written.numbers(_numbers(present)), {}, "given"
    if stored.keys() >= {*present}:
        return written.numbers(stored), dict(stored), "declared"

    aliases = _aliases(class_names)
    readings = _readings(written, head.width, aliases)
    whole = {how: classes for how, classes in readings.items() if classes.keys() >= {*present}}
    if not whole:
        best = max(readings.values(), key=len)
        known = f" ({some_of([names[0] for names in aliases], 4)})" if aliases else ""
        raise InputError(
            f"The labels in {written.source} include "
            f"{some_of([repr(text) for text in present if text not in best], 4)}, which fit none "
            f"of the {head.width:,} classes of model {models[0].name}{known}. Correct them, or "
            "name the classes with --class-names FILE."
        )
    whole = {_BY_NAME: whole[_BY_NAME]} if _BY_NAME in whole else whole
    how = _borne_out(whole, written, seeds, models, oracle, notes)
    shown = some_of([f"{text!r} is {whole[how][text]}" for text in present], 3)
    notes.append(f"{CONFIRMED}Labels are matched to classes {how}: {shown}.")
    return written.numbers(whole[how]), whole[how], "declared" if how == _BY_NAME else "tested"


def _text(label: Any) -> str:
    if label is None or label != label:
        return ""
    label = label.decode() if isinstance(label, bytes) else label
    return str(int(label) if isinstance(label, float) and label.is_integer() else label).strip()


def _numbers(texts: Sequence[str]) -> dict[str, float]:
    import pandas

    values = pandas.to_numeric(pandas.Series(texts), errors="coerce").astype(float)
    return {text: value for text, value in zip(texts, values, strict=True) if np.isfinite(value)}


def _aliases(class_names: Any) -> list[list[str]]:
    if isinstance(class_names, str | Path):
        return read_class_aliases(Path(class_names).expanduser())
    return [[str(name)] for name in class_names]


def _key(text: str) -> str:
    synset = _SYNSET.match(text)
    key = synset[0] if synset else fold(text).rstrip(".")
    return {"true": "1", "false": "0"}.get(key, key).removesuffix(".0")


def _readings(written: Written, width: int, aliases: Sequence[Sequence[str]]) -> Readings:
    labels, named = written.classes, dict[str, set[int]]()
    for index, names in enumerate(aliases):
        for alias in (alias for name in names for alias in (name, *name.split(","))):
            named.setdefault(_key(alias), set()).add(index)
    if width == 1000 and all(_SYNSET.match(text) and _key(text) not in named for text in labels):
        from ..models.adapters.pytorch.hub.synsets import imagenet_synsets

        named = {synset: {index} for index, synset in enumerate(imagenet_synsets())}
    numbers = _numbers(labels)
    readings = {
        _BY_NAME: {
            text: min(named[_key(text)]) for text in labels if len(named.get(_key(text), ())) == 1
        },
        "by number": {
            text: int(number) for text, number in numbers.items() if number in range(width)
        },
    }
    if len(labels) == width and (written.are_folders or len(numbers) < width):
        readings["in alphabetical order"] = {text: at for at, text in enumerate(sorted(labels))}
    if len(labels) == width == len(numbers):
        ordered = sorted(labels, key=numbers.__getitem__)
        readings["in numerical order"] = {text: at for at, text in enumerate(ordered)}
    return readings


def _borne_out(
    readings: Readings,
    written: Written,
    seeds: Seeds,
    models: Sequence[Model],
    oracle: Oracle,
    notes: list[str],
) -> str:
    """Of readings that differ, the one that every model clearly follows. Otherwise it is open."""
    tables: dict[str, Array] = {}
    for how, classes in readings.items():
        table = written.numbers(classes)
        if not any(np.array_equal(table, other, equal_nan=True) for other in tables.values()):
            tables[how] = table
    stacked = np.stack([*tables.values()])
    telling = np.ptp(stacked, axis=0) > 0 if len(tables) > 1 else ~np.isnan(stacked[0])
    drawn = np.random.default_rng(0).permutation(np.flatnonzero(telling))[:_SAMPLE].tolist()
    if not (positions := [*filter(seeds.is_readable, drawn)]):
        raise InputError(f"No labelled seed in {seeds.source} can be read. Check the files.")
    inputs = seeds.load(positions)
    answers = oracle.answers(np.stack([model.scores(inputs) for model in models]))
    shares = np.array([oracle.is_right(answers, row[positions]).mean(axis=1) for row in stacked])
    if len(tables) == 1:
        if shares.max() < min(0.5, 2 / models[0].width):
            notes.append(
                f"Warning: no model is right on more than {shares.max():.0%} of {len(positions)} "
                "sample seeds. Check the labels, their order and the preprocessing."
            )
        return next(iter(tables))
    for at, how in enumerate(tables):
        if (shares[at] >= np.delete(shares, at, axis=0).max(axis=0) + 0.3).all():
            return how
    evidence = "; ".join(
        f"{how}, "
        + " and ".join(f"{m.name} gets {x:.0%}" for m, x in zip(models, row, strict=True))
        for how, row in zip(tables, shares, strict=True)
    )
    raise InputError(
        f"The labels in {written.source} can be matched to classes in several ways, and the models "
        f"do not settle it ({evidence}). List the classes in the models' order with --class-names "
        "FILE."
    )
