"""Builds a model with timm."""

import difflib
import math
from typing import Any

import timm
import torch
from timm.data import (  # type: ignore[attr-defined, unused-ignore]
    ImageNetInfo,
    create_transform,
    infer_imagenet_subset,
    resolve_model_data_config,
)

from .....core.errors import InputError
from ....preprocessing import Preprocessing
from .files import Files, Published


def repository(name: str) -> str:
    """Where the weights of one of timm's names are."""
    known = timm.list_pretrained()
    if not any(name in (full, full.partition(".")[0]) for full in known):
        close = difflib.get_close_matches(name, known)
        remedy = f"Did you mean {' or '.join(close)}?" if close else "See timm.list_pretrained()."
        raise InputError(
            f"timm:{name} is neither a folder nor a pretrained model of timm. {remedy}"
        )
    config = timm.get_pretrained_cfg(name)
    if not config or not config.hf_hub_id:
        raise InputError(
            f"timm:{name} has no weights on the model hub. Save it with timm.models.save_for_hf, "
            "and give that folder."
        )
    return config.hf_hub_id


def load(files: Files, name: str | None) -> Published:
    """Without one of timm's names, config.json describes the model."""
    weights = files.weights()[0]
    if weights.name != "model.safetensors":  # timm would look for a pickle next.
        files.refuse("has no model.safetensors, and other weights are pickles that can run code")
    overlay = {"file": str(weights), "custom_load": False} if name else None
    module: Any = timm.create_model(
        name or f"local-dir:{weights.parent}", pretrained=True, pretrained_cfg_overlay=overlay
    )
    data = resolve_model_data_config(module)
    return Published(
        module.to(memory_format=torch.channels_last),
        lambda module, batch: module(batch),
        data["input_size"][0],
        _preprocessing(data),
        "logits" if module.num_classes else "embedding",
        _class_names(module),
    )


def _preprocessing(data: dict[str, Any]) -> Preprocessing:
    (channels, height, width), transform = data["input_size"], create_transform(**data)
    rows, columns = (math.floor(side / data["crop_pct"]) for side in (height, width))
    fits: dict[str, Any] = {"squash": "stretch", "border": "inside"}
    fit = fits.get(data["crop_mode"], "cover")
    return Preprocessing(
        255.0,
        data["mean"],
        data["std"],
        size=(height, width),
        resize=rows if fit == "cover" and rows == columns else (rows, columns),
        interpolation=data["interpolation"],
        exact=lambda image: transform(image.convert("L" if channels == 1 else "RGB")),
        fit=fit,
    )


def _class_names(module: Any) -> list[str]:
    config = module.pretrained_cfg
    if labels := config.get("label_names"):
        if isinstance(labels, dict):  # By index, perhaps with gaps.
            labels = [labels.get(str(index), index) for index in range(module.num_classes)]
        descriptions = config.get("label_descriptions") or {}
        return [str(descriptions.get(label, label)) for label in labels]
    subset = infer_imagenet_subset(module)
    return list(ImageNetInfo(subset).label_descriptions()) if subset else []
