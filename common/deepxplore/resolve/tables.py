"""What the models ask of a table's columns."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from ..constraints import Constraint, Features
from ..core.arrays import Array
from ..core.text import some_of
from ..models.base import Model
from ..readers.choosing import Wanted, match
from ..readers.seeds import Seeds


def wanted_columns(
    models: Sequence[Model],
    ignore: Collection[str],
    keep: Collection[str],
    labels: str | None,
    header: Sequence[str],
) -> Wanted:
    widths = (own[0] for model in models if (own := model.input_shape) and len(own) == 1)
    return Wanted(
        ignore,
        keep,
        labels,
        header,
        named={model.name: model.columns for model in models if model.columns},
        width=next(widths, None),
        categories={n: own for model in models[::-1] for n, own in model.categories.items()},
        takes_text=partial(_need_text, models),
        refuses_missing=next((model.name for model in models if not model.takes_missing), ""),
    )


def _need_text(models: Sequence[Model], numbers: Array) -> bool:
    return any(model.needs_text(numbers) for model in models)


def in_declared_order(
    seeds: Seeds, constraint: Constraint | None, models: Sequence[Model]
) -> Seeds:
    """Where no model names its columns, a features file that lists them all gives their order."""
    space = seeds.space
    if (
        not isinstance(constraint, Features)
        or not constraint.from_file
        or any(m.columns for m in models)
    ):
        return seeds
    listed = [own for own in match([*constraint.declared], space.names) if own]
    if sorted(listed) != sorted(space.names) or listed == [*space.names]:
        return seeds
    order = [space.columns[name] for name in listed]
    numbers = {name: getattr(space, name)[order] for name in ("low", "high", "grid", "scale")}
    types = tuple(space.column_types[at] for at in order)
    note = f"The models get the columns in the features file's order: {some_of(listed, 12)}."
    return replace(
        seeds,
        space=replace(space, names=tuple(listed), types=types, **numbers),
        read=lambda position: seeds.read(position)[order],
        notes=(*seeds.notes, note),
    )
