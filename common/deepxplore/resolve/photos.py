"""Whether the models are detectors, which take photographs at their own sizes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..models.adapters.converted import Converted
from ..models.adapters.detection.base import Detector, Wrapped
from ..models.adapters.detection.formats import Format
from ..models.adapters.function import Function
from ..models.adapters.pytorch.module import PyTorch
from ..models.loading import Loaded
from ..readers.images import ImageFiles, read_image
from ..readers.photos import read_photos
from ..readers.ranges import Values
from ..readers.seeds import Seeds
from ..readers.sources import open_source
from ..readers.texts import BUILT_IN
from .box_formats import settle
from .reading import Examining, Reading

_DECLARING_OUTPUTS = ("pred_boxes", "boxes", "detection_boxes", "TFLite_Detection_PostProcess")


def _declares_boxes(model: Loaded) -> bool:
    adapter, names = model.adapter, getattr(model.adapter, "output_names", ())
    is_torchvisions = type(adapter.source).__module__.startswith("torchvision.models.detection")
    says = isinstance(adapter, Detector) or is_torchvisions or {*names} & {*_DECLARING_OUTPUTS}
    return model.output == "detection" if model.output else bool(says or model.boxes)


def _returns_boxes(model: Loaded, images: ImageFiles) -> bool:
    """Only a call tells what a function or a module gives."""
    if type(model.adapter) in (Function, PyTorch) and not model.output:
        with suppress(Exception):
            photo = read_image(images.files[0])
            photo = photo[:: max(photo.shape) // 256 + 1, :: max(photo.shape) // 256 + 1]
            return "boxes" in _wrapped(model, None, None).outputs(photo)[0]
    return False


def open_photos(source: Any, models: Sequence[Any], reading: Reading) -> Seeds | None:
    """None unless a model is a detector."""
    if isinstance(source, str) and source == BUILT_IN:
        return None
    models = [model for model in models if isinstance(model, Loaded)]
    is_path, declared = isinstance(source, str | Path), any(map(_declares_boxes, models))
    may_detect = any(type(model.adapter) in (Function, PyTorch) for model in models)
    if not declared and not (
        may_detect and is_path and Path(source).suffix.lower() in ("", ".zip")
    ):
        return None
    opened: Any = open_source(source, None) if is_path else source
    if isinstance(opened, ImageFiles):
        detects = declared or any(_returns_boxes(model, opened) for model in models)
        return read_photos(opened) if detects else None
    return read_photos(opened.array if isinstance(opened, Values) else opened) if declared else None


def _wrapped(model: Loaded, first: Detector | None, size: Any) -> Any:
    """With what the user said, and what its kind of model implies."""
    adapter, said = model.adapter, Format.of(model.boxes)
    said = said.over(Format(height=size[0], width=size[1])) if size else said
    if isinstance(adapter, Detector):
        return adapter.reading(**said.given)
    if not (isinstance(adapter, Converted) or callable(adapter.source) or adapter.network):
        raise InputError(
            f"Model {model.name} cannot be run as a detector. Call it in a function that returns "
            "boxes, scores and labels, and give module:function."
        )
    scaling = model.preprocess if isinstance(model.preprocess, str | None) else "given"
    if type(adapter) is PyTorch:
        scaling = scaling or "unit"  # As torchvision's detectors take it.
    elif isinstance(adapter, Function) or adapter.rescales:
        scaling = scaling or ("none" if adapter.network else "uint8")
    processor = first.processor if first else None
    return Wrapped(adapter, said.over(Format(scaling=scaling)), model.preprocess, processor)


def for_photos(models: Sequence[Loaded], examining: Examining | None) -> list[Loaded]:
    """Without `examining`, each model's `boxes` is complete, as a run stored it."""
    size, detectors = examining and examining.size, list[Any]()
    for model in models:
        detectors.append(_wrapped(model, detectors[0] if detectors else None, size))
    if examining:
        settle(detectors, examining)
    names = _joined_classes(detectors, models)
    return [
        replace(
            model, adapter=one, output=None, boxes=str(one.format), class_names=names, runners=[]
        )
        for model, one in zip(models, detectors, strict=True)
    ]


def _joined_classes(detectors: Sequence[Detector], models: Sequence[Loaded]) -> list[str]:
    """Classes correspond by their names, where models name them differently."""
    names = [*next((model.class_names for model in models if model.class_names), ())]
    for detector, model in zip(detectors, models, strict=True):
        if model.class_names and [*model.class_names] != names:
            names += [name for name in dict.fromkeys(model.class_names) if name not in names]
            detector.classes = np.array([*map(names.index, model.class_names)])
    return names
