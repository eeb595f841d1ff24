"""Turns whatever a user has into a `Model`."""

import copy
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from .base import Model
from .preprocessing import Preprocess


def load_model(
    source: Any,
    *,
    preprocess: str | Preprocess | None = None,
    output: str | None = None,
    name: str | None = None,
    class_names: Sequence[str] = (),
    exclude_layers: Collection[str] = (),
    allow_code: bool = False,
) -> Model:
    """Wrap a model for testing. The model itself is never changed."""
    from .keras_model import KerasModel

    return KerasModel(source, name, preprocess, output, class_names, exclude_layers)


def _one_each(option: str, value: Any, count: int) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    if len(values) not in (1, count):
        raise InputError(
            f"{option} has {len(values)} values for {count} models. Give one, or one per model."
        )
    return values * count if len(values) == 1 else values


def load_models(
    sources: Sequence[Any], preprocess: Any = None, output: Any = None, *, allow_code: bool = False
) -> list[Model]:
    """Load several models under distinct names. Options hold one value, or one per model."""
    if isinstance(sources, str | Path) or not isinstance(sources, Sequence) or not sources:
        raise InputError("Give the models as a list, such as [old, new].")
    options = zip(
        sources,
        _one_each("preprocess", preprocess, len(sources)),
        _one_each("output", output, len(sources)),
        strict=True,
    )
    models = []
    for source, own_preprocess, own_output in options:
        if not isinstance(source, Model):
            source = load_model(
                source, preprocess=own_preprocess, output=own_output, allow_code=allow_code
            )
        elif own_preprocess not in (None, source.preprocess) or own_output not in (
            None,
            source.output,
        ):
            raise InputError(
                f"Model {source.name} is already loaded with its own preprocessing and output. "
                "Pass those options to load_model instead."
            )
        models.append(source)
    uses = Counter(model.name for model in models)
    for index, model in enumerate(models):
        if uses[model.name] > 1:
            models[index] = copy.copy(model)
            models[index].name = f"{model.name} ({index})"
    return models
