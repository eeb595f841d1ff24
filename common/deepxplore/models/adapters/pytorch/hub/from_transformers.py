"""Builds a model with Transformers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import transformers
from PIL import Image
from transformers.utils import logging

from .....core.errors import InputError
from ....preprocessing import Preprocessing
from ..quiet import switched_off
from .files import CONFIG, Files, Published

# By the end of an architecture's name: its loader, and its kind of output.
_TASKS = {
    "ForImageClassification": ("AutoModelForImageClassification", "logits"),
    "ForImageClassificationWithTeacher": ("AutoModelForImageClassification", "logits"),
    "ForSemanticSegmentation": ("AutoModelForSemanticSegmentation", "segmentation"),
    "Model": ("AutoModel", "embedding"),
}
# Settings that make Transformers fetch kernels, or read other files than the safetensors.
_REDIRECTIONS = ("transformers_weights", "quantization_config", "checkpoint_path", "backbone")


def load_module(
    files: Files, config: dict[str, Any], loader: Any, unused: tuple[str, ...] = (), **options: Any
) -> Any:
    """Nothing is fetched or run that the files name, unless code is allowed."""
    folder = files.used[CONFIG].parent
    if setting := next(_redirections(config), None):
        files.refuse(f"sets {setting} in its config.json, which can fetch or run code")
    if (folder / "adapter_config.json").exists():
        files.refuse("has an adapter_config.json, which loads further files")
    if files.allow_code:
        files.get("*.py")
    safe = any(path.suffix == ".safetensors" for path in files.weights()) or not files.allow_code
    options |= {"trust_remote_code": files.allow_code, "local_files_only": True}
    bars = logging.is_progress_bar_enabled()
    with switched_off(bars, logging.disable_progress_bar, logging.enable_progress_bar):
        module, report = loader.from_pretrained(
            folder, use_safetensors=safe, output_loading_info=True, **options
        )
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith(unused)):
        raise InputError(
            f"{files.shown} lacks weights such as {missing[0]}, which would be random. Save the "
            "whole model again."
        )
    return module


def load_processor(files: Files) -> Any:
    folder = files.need("preprocessor_config.json", "processor_config.json")[0].parent
    return transformers.AutoImageProcessor.from_pretrained(
        folder, trust_remote_code=files.allow_code, local_files_only=True
    )


def load(files: Files, config: dict[str, Any]) -> Published:
    loader, output = _task(files, config)
    files.need("preprocessor_config.json", "processor_config.json")
    module, processor = load_module(files, config, loader), load_processor(files)
    problem = getattr(module.config, "problem_type", None)
    if output == "logits":
        kinds = {"regression": "regression", "multi_label_classification": "multilabel"}
        output = kinds.get(problem or "", output)

    def call(module: Any, batch: Any) -> Any:
        outputs = module(pixel_values=batch, return_dict=True)
        if output != "embedding":
            return outputs.logits.sigmoid() if output == "multilabel" else outputs.logits
        if outputs.get("pooler_output") is None:
            raise InputError(
                f"{files.shown} gives no pooled embedding. Wrap it in a module that returns what "
                "you want compared, and give module:function."
            )
        return outputs.pooler_output.flatten(1)

    names = [name for _, name in sorted(module.config.id2label.items())]
    named = output != "embedding" and names[:1] != ["LABEL_0"]
    channels = getattr(module.config, "num_channels", 3)
    preprocessing = _preprocessing(processor, "L" if channels == 1 else "RGB")
    return Published(module, call, channels, preprocessing, output, names if named else ())


def _task(files: Files, config: dict[str, Any]) -> tuple[Any, str]:
    """Known from config.json alone, so that no weights are fetched in vain."""
    name = str((config.get("architectures") or ["model of no named architecture"])[0])
    known = getattr(transformers, name, None)
    if known is None and "auto_map" in config:
        files.refuse("is built by Python code of its own")
    takes_images = known is None or known.main_input_name == "pixel_values"
    for ending, (loader, output) in _TASKS.items():
        fits = takes_images or output != "embedding"
        if name.endswith(ending) and fits and not config.get("is_encoder_decoder"):
            return getattr(transformers, loader), output
    raise InputError(
        f"{files.shown} is a {name}. Give a model that classifies, segments or embeds images, "
        "detects objects, or classifies, embeds or continues text. Others are not supported."
    )


def _redirections(config: dict[str, Any]) -> Iterator[str]:
    for key, value in config.items():
        if (key in _REDIRECTIONS and value) or ("implementation" in key and "/" in str(value)):
            yield key
        elif isinstance(value, dict) and key not in ("id2label", "label2id"):
            yield from _redirections(value)


def _preprocessing(processor: Any, mode: str) -> Preprocessing:
    def exact(image: Any) -> Any:
        return processor(images=image.convert(mode), return_tensors="pt")["pixel_values"][0]

    # Processors differ in more ways than their settings tell, so the scaling is measured.
    images = (Image.new(mode, (224, 224), colour) for colour in ("black", "white", "red"))
    tensors = np.array([np.asarray(exact(image), np.float64) for image in images])
    height, width = tensors.shape[2:]
    black, white, red = tensors[..., height // 2, width // 2]
    resample = getattr(processor, "resample", None)
    if isinstance(resample, int):
        resample = Image.Resampling(resample)
    steps = Preprocessing(
        255.0,
        black / (black - white),
        1 / (white - black),
        bgr=bool(np.argmax((red - black) / (white - black))),
        size=(height, width),
        interpolation=getattr(resample, "name", "bilinear").lower().removesuffix("_exact"),
        crop_rounds_down=True,
        exact=exact,
    )
    candidates = (replace(steps, resize=resize) for resize in _resizes(processor))
    return min([*candidates, steps], key=Preprocessing.file_error)


def _resizes(processor: Any) -> list[Any]:
    """What it may resize to before it crops: a shorter side, or a height and a width."""
    size = dict(getattr(processor, "size", None) or {})
    edges = [size.get("shortest_edge"), size.get("height"), getattr(processor, "resize_short", 0)]
    share, resizes = getattr(processor, "crop_pct", None) or 1, list[Any]()
    for edge in filter(None, edges):
        resizes += [edge, int(edge / share), int(256 / 224 * edge)]  # The last is LeViT's.
    if size.get("height") and size.get("width"):
        sides = size["height"], size["width"]
        resizes += [sides, tuple(int(side / share) for side in sides)]
    return [*dict.fromkeys(resizes)]
