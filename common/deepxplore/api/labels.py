"""`--labels`: each seed's true answer, as a class of the models or as a value."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..core.text import plural, some_of
from ..models.base import Model
from ..oracles import Oracle
from ..readers.labels import read_labels
from ..readers.names import read_class_aliases
from ..readers.seeds import Seeds
from ..readers.tables import fold
from .plan import Plan

FROM_THE_SEEDS = ("folders", "dataset")
_SYNSET = re.compile(r"n\d{8}")
_SAMPLE = 64


def true_answers(
    plan: Plan, seeds: Seeds, models: Sequence[Model], oracle: Oracle, class_names: Sequence[str]
) -> tuple[Array, list[str]]:
    """A number per seed, NaN where it has no label; and notes for the user."""
    head = models[0].heads[0]
    if (
        len(models[0].heads) > 1
        or not oracle.takes_labels
        or (head.task != "classes" and head.width > 1)
    ):
        raise InputError(
            "Labels are for models that give one class or one value. Choose such an output with "
            "--output, or leave out --labels."
        )
    source = plan.labels if isinstance(plan.labels, str | Path) else "labels"
    texts, every = _as_written(plan, seeds)
    distinct, codes = np.unique(texts, return_inverse=True)
    present = [text for text in distinct.tolist() if text]
    if not present:
        raise InputError(f"No seed has a label in {source}. Check it.")
    if head.task == "classes":
        readings = _readings(present, every or present, head.width, _aliases(plan, class_names))
    else:
        readings = {"as values": _numbers(present)}
    tables = {
        how: np.array([own.get(text, np.nan) for text in distinct.tolist()])[codes]
        for how, own in readings.items()
        if len(own) == len(present)
    }
    if not tables:
        raise _unmatched(source, present, readings, models[0], class_names)
    how, notes = _likeliest(tables, seeds, models, oracle)
    if head.task == "classes":
        shown = some_of([f"{text!r} is {readings[how][text]:g}" for text in present], 3)
        notes.insert(0, f"Labels are matched to classes {how}: {shown}.")
    if missing := int(np.isnan(tables[how]).sum()):
        notes.append(f"No label for {plural(missing, 'seed')}; accuracy is of the others.")
    return tables[how], notes


def _text(label: Any) -> str:
    if label is None or label != label:
        return ""
    label = label.decode() if isinstance(label, bytes) else label
    return str(int(label) if isinstance(label, float) and label.is_integer() else label).strip()


def _as_written(plan: Plan, seeds: Seeds) -> tuple[Array, Sequence[str]]:
    """Each seed's label as text, and all the classes if the source lists them."""
    if (
        not (isinstance(plan.labels, str) and plan.labels in FROM_THE_SEEDS)
        and not seeds.label_column
    ):
        return np.array([*map(_text, read_labels(plan.labels, seeds.names))]), ()
    if seeds.labels is None:
        raise InputError(
            f"{seeds.source} has no folder per class, and no labels of its own. Sort the images "
            "into folders, or give --labels FILE."
        )
    distinct, codes = np.unique(seeds.labels, return_inverse=True)
    texts = [_text(label) for label in distinct.tolist()]
    if seeds.class_names:
        texts = [text and seeds.class_names[int(text)] for text in texts]
    return np.array(texts)[codes], seeds.class_names


def _numbers(texts: Sequence[str]) -> dict[str, float]:
    import pandas

    values = pandas.to_numeric(pandas.Series(texts), errors="coerce").astype(float)
    return {text: value for text, value in zip(texts, values, strict=True) if np.isfinite(value)}


def _aliases(plan: Plan, class_names: Sequence[str]) -> list[list[str]]:
    if isinstance(plan.class_names, str | Path):
        return read_class_aliases(Path(plan.class_names).expanduser())
    return [[name] for name in class_names]


def _key(text: str) -> str:
    synset = _SYNSET.match(text)
    key = synset[0] if synset else fold(text).rstrip(".")
    return {"true": "1", "false": "0"}.get(key, key).removesuffix(".0")


def _readings(
    labels: Sequence[str], every: Sequence[str], width: int, aliases: Sequence[Sequence[str]]
) -> dict[str, Mapping[str, float]]:
    """The ways in which labels may stand for classes, the likeliest first."""
    named: dict[str, set[int]] = {}
    for index, names in enumerate(aliases):
        for alias in (own for name in names for own in (name, *name.split(","))):
            named.setdefault(_key(alias), set()).add(index)
    if width == 1000 and all(_SYNSET.match(own) and _key(own) not in named for own in labels):
        from ..models.adapters.pytorch.hub.synsets import imagenet_synsets

        named = {synset: {index} for index, synset in enumerate(imagenet_synsets())}
    by_name = {
        own: float(*named[key]) for own in labels if len(named.get(key := _key(own), ())) == 1
    }
    numbers = _numbers(labels)
    readings: dict[str, Mapping[str, float]] = {"by name": by_name}
    if len(every) == width and (len(by_name) < len(labels) or len(numbers) == len(labels)):
        readings["in alphabetical order"] = {own: sorted(every).index(own) for own in labels}
    if len(by_name) < len(labels) or len(numbers) == len(labels):
        readings["by number"] = {own: n for own, n in numbers.items() if n in range(width)}
    if len(numbers) == width == len(labels):
        readings["in numerical order"] = {
            o: sorted(numbers.values()).index(numbers[o]) for o in labels
        }
    return readings


def _likeliest(
    tables: Mapping[str, Array], seeds: Seeds, models: Sequence[Model], oracle: Oracle
) -> tuple[str, list[str]]:
    """The reading that the models bear out best, with a warning if they hardly do."""
    labelled = np.flatnonzero(~np.isnan(next(iter(tables.values()))))
    drawn = np.random.default_rng(0).permutation(labelled)[:_SAMPLE].tolist()
    positions = [*filter(seeds.is_readable, drawn)]
    if not positions:
        raise InputError(f"No labelled seed in {seeds.source} can be read. Check the files.")
    inputs = seeds.load(positions)
    answers = oracle.answers(np.stack([model.scores(inputs) for model in models]))
    shares = {
        how: oracle.is_right(answers, own[positions]).mean(axis=1).max()
        for how, own in tables.items()
    }
    how = max(shares, key=shares.__getitem__)
    if shares[how] >= min(0.5, 2 / models[0].width):
        return how, []
    return how, [
        f"Warning: no model is right on more than {shares[how]:.0%} of {len(positions)} sample "
        "seeds. Check the labels, their order and the preprocessing."
    ]


def _unmatched(
    source: object,
    labels: Sequence[str],
    readings: Mapping[str, Mapping[str, float]],
    model: Model,
    class_names: Sequence[str],
) -> InputError:
    best = max(readings.values(), key=len)
    odd = some_of([repr(own) for own in labels if own not in best], 4)
    if model.heads[0].task != "classes":
        return InputError(f"Model {model.name} gives values, but {source} has {odd}. Give numbers.")
    known = f" ({some_of(class_names, 4)})" if class_names else ""
    return InputError(
        f"The labels in {source} include {odd}, which fit none of the {model.width:,} classes of "
        f"model {model.name}{known}. Correct them, or name the classes with --class-names FILE."
    )
