"""Brings the classes that several models declare into one order."""

from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import InputError
from ..core.text import some_of
from ..models.loading import Loaded
from ..models.outputs import Head


def _key(name: str) -> str:
    return {"True": "1", "False": "0"}.get(name, name).removesuffix(".0").strip()


def align_classes(models: Sequence[Loaded], heads: Sequence[Head], notes: list[str]) -> list[Head]:
    """Equal places need not be equal labels. A class that a model lacks is one it never gives."""
    lists = [[*map(_key, model.class_names)] for model in models]
    pairs = [*zip(lists, heads, strict=True)]
    usable = [names for names, head in pairs if len({*names}) == len(names) == head.width]
    if heads[0].task != "classes" or len(usable) < len(models) or len({*map(tuple, lists)}) == 1:
        return [*heads]
    one_set = len({frozenset(names) for names in lists}) == 1
    if not one_set and not all(
        model.adapter.gives_labels or model.adapter.takes_tables for model in models
    ):
        return [*heads]  # Such names only describe the outputs, and publishers spell them apart.
    numbered = [names == [*map(str, range(len(names)))] for names in lists]
    if not one_set and len({*map(len, lists)}) == 1:
        named = [names for names, plain in zip(lists, numbered, strict=True) if not plain]
        # Some libraries number the classes, in sorted order.
        is_sorted_text = named[0] == sorted(named[0]) and not any(
            n.lstrip("-").isdecimal() for n in named[0]
        )
        if any(numbered) and len({*map(tuple, named)}) == 1 and is_sorted_text:
            return [*heads]
        if any(numbered) or not set.intersection(*map(set, lists)):
            listed = "; ".join(f"{m.name} has {some_of(m.class_names, 5)}" for m in models)
            raise InputError(
                f"The models have different classes: {listed}. If they mean the same, place by "
                "place, name them with --class-names FILE."
            )
    spelt = {_key(name): name for model in models[::-1] for name in model.class_names}
    every = [*dict.fromkeys(name for names in lists for name in names)]
    for model, names in zip(models, lists, strict=True):
        if lacking := [spelt[name] for name in every if name not in names]:
            notes.append(
                f"Classes that {model.name} lacks, and so never gives: {some_of(lacking, 5)}."
            )
    classes = tuple(spelt[name] for name in every)
    return [
        replace(
            head,
            classes=classes,
            columns=tuple(names.index(n) if n in names else -1 for n in every),
        )
        for names, head in pairs
    ]
