"""Turns whatever a user has into a `Model`."""

import copy
import importlib
import re
import runpy
import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.devices import Device
from ..core.errors import InputError, brief
from ..core.files import must_exist
from .adapted import AdaptedModel
from .adapters import ADAPTERS
from .adapters.base import Adapter, Loading, has_suffix
from .base import Model
from .outputs import output_text

LAYOUTS = {"first": True, "last": False}
_BUILDER = re.compile(r"(?P<module>.+\.py|[\w.]+):(?P<function>[^\W\d]\w*)")


def load_model(
    source: Any,
    *,
    preprocess: Any = None,
    output: str | Mapping[str, str] | None = None,
    name: str | None = None,
    class_names: Sequence[str] = (),
    exclude_layers: Collection[str] = (),
    allow_code: bool = False,
    layout: str | None = None,
) -> Model:
    """Wrap a model for testing. The model itself is never changed.

    Args:
        source: A Keras model, a PyTorch module, a scikit-learn, XGBoost or LightGBM model, or any
            function of a batch, in JAX, NumPy or pandas; the path of such a model's file, of a
            .tflite or .onnx file or of a SavedModel; "timm:NAME" or
            "hf:NAME"; "architecture.json+weights.h5"; or "module:function", optionally with
            "+weights.h5".
        preprocess: "none", "unit", "tf", "caffe", "torch", a `Preprocessing`, or a function of a
            batch. For several inputs, a dict of those by name.
        output: "softmax", "logits", "sigmoid", "multilabel", "regression", "embedding" or
            "segmentation"; or a dict of those, which also chooses among several outputs. By
            default it is inferred.
        layout: Whether images get their channels "first" or "last", if the model does not say.
        exclude_layers: Paths of layers whose neurons do not count.
        allow_code: Run Python code that the file holds, such as a Lambda layer.
    """
    if layout not in LAYOUTS and layout is not None:
        raise InputError(f"layout must be first or last, not {layout!r}.")
    path, loading = None, Loading(name, None, allow_code, exclude_layers, LAYOUTS.get(layout or ""))
    if isinstance(source, str | Path):
        source, path, loading = _locate(str(source), loading)
    adapter = source if isinstance(source, Adapter) else _adapt(source, loading)
    model = AdaptedModel(adapter, name or adapter.name, preprocess, output, class_names)
    model.path = path
    return model


def _locate(text: str, loading: Loading) -> tuple[Any, str, Loading]:
    """The path or built object that a text names, and a text that names it from any folder."""
    if full_name := _full_name(text):
        return full_name, full_name, loading
    place, weights = _split_weights(text)
    path, ending = Path(place).expanduser(), f"+{weights.resolve()}" if weights else ""
    if path.exists() or not (builder := _BUILDER.fullmatch(place)):
        name = loading.name or path.resolve().name
        return (
            must_exist(path),
            f"{path.resolve()}{ending}",
            replace(loading, name=name, weights=weights),
        )
    module, function = builder["module"], builder["function"]
    built = _build(module, function)
    if weights:
        from .adapters.keras.files import with_weights

        with_weights(built, weights)
    place = f"{Path(module).resolve() if module.endswith('.py') else module}:{function}"
    return built, place + ending, replace(loading, name=loading.name or function)


def _full_name(text: str) -> str | None:
    return next(filter(None, (kind.full_name(text) for kind in ADAPTERS)), None)


def _split_weights(text: str) -> tuple[str, Path | None]:
    for plus in re.finditer(r"\+", "" if Path(text).exists() else text):
        place = text[: plus.start()]
        if place.lower().endswith(".json") or _BUILDER.fullmatch(place):
            return place, Path(text[plus.end() :]).expanduser()
    return text, None


def names_code(text: str) -> bool:
    """Whether loading this source could import a module."""
    return not _full_name(text) and bool(_BUILDER.fullmatch(_split_weights(text)[0]))


def _adapt(source: Any, loading: Loading) -> Adapter:
    if has_suffix(source, ".pt", ".pth"):
        raise InputError(
            f"{source} is a pickle, which can run code and is never opened. Export it to ONNX, or "
            "load it in a function of your own and give module:function."
        )
    for kind in ADAPTERS:
        if kind.recognises(source):
            return kind(source, loading)
    if isinstance(source, Path):
        raise InputError(
            f"{source} is a folder with no saved_model.pb or config.json. Give a model file."
        )
    raise InputError(
        f"A {type(source).__name__} is not a model. Give a Keras model, a PyTorch module, an "
        "estimator, a path, or a function of a batch."
    )


def _build(module: str, function: str) -> Any:
    folder = Path(module).resolve().parent if module.endswith(".py") else Path.cwd()
    sys.path.insert(0, str(folder))
    try:
        if module.endswith(".py"):
            return runpy.run_path(module)[function]()
        importlib.invalidate_caches()
        return getattr(importlib.import_module(module), function)()
    except Exception as error:
        raise InputError(
            f"{module}:{function} failed ({type(error).__name__}: {brief(error)}). It must name a "
            "function that takes no arguments and returns a model."
        ) from error
    finally:
        sys.path.remove(str(folder))


def one_each(option: str, value: Any, count: int) -> list[Any]:
    values = list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]
    if len(values) not in (1, count):
        raise InputError(
            f"{option} has {len(values)} values for {count} models. Give one, or one per model."
        )
    return values * count if len(values) == 1 else values


def load_models(
    sources: Sequence[Any],
    preprocess: Any = None,
    output: Any = None,
    *,
    allow_code: bool = False,
    layout: Any = None,
) -> list[Model]:
    """Load several models under distinct names. Options hold one value, or one per model."""
    if isinstance(sources, str | Path) or not isinstance(sources, Sequence) or not sources:
        raise InputError("Give the models as a list, such as [old, new].")
    options = zip(
        sources,
        one_each("preprocess", preprocess, len(sources)),
        one_each("output", output, len(sources)),
        one_each("layout", layout, len(sources)),
        strict=True,
    )
    models = []
    for source, own_preprocess, own_output, own_layout in options:
        if not isinstance(source, Model):
            source = load_model(
                source,
                preprocess=own_preprocess,
                output=own_output,
                allow_code=allow_code,
                layout=own_layout,
            )
        elif own_preprocess not in (None, source.preprocess) or output_text(own_output) not in (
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


def place_models(models: Sequence[Model], device: str | Device) -> None:
    for model in models:
        model.place(device)
    if device == "gpu" and not any(model.device.kind == "gpu" for model in models):
        raise InputError("None of these models can run on a GPU here. Use --device cpu.")
