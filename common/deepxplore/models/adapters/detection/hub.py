"""`hf:NAME` or a folder, with the detector's own processor before and after it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.files import file_hash
from ....core.resizing import as_image
from ..base import Adapter, Loading
from ..pytorch.hub.adapter import files_of, loading_from
from ..pytorch.hub.files import Files
from ..pytorch.module import PyTorch
from .base import Detector, Size


def detects(config: dict[str, Any]) -> bool:
    return str((config.get("architectures") or [""])[0]).endswith("ForObjectDetection")


def _without_timm_names(config: dict[str, Any]) -> dict[str, Any]:
    """A backbone that timm has built in is made empty, and so is no file to fetch."""
    import timm

    def is_built_in(key: str, name: Any) -> bool:
        is_timms = config.get("use_timm_backbone", True) and not config.get("backbone_kwargs")
        return bool(key == "backbone" and is_timms and name in timm.list_models())

    return {
        key: _without_timm_names(value) if key == "backbone_config" and value else value
        for key, value in config.items()
        if not is_built_in(key, value)
    }


def _process(processor: Any, photo: Array, size: Size | None) -> Array:
    options = {"size": {"height": size[0], "width": size[1]}} if size else {}
    return processor(images=as_image(photo), return_tensors="pt", **options).pixel_values.numpy()


class _Module(PyTorch):
    def call(self, module: Any, batch: Any) -> Any:
        outputs = module(pixel_values=batch)
        return {"logits": outputs.logits, "pred_boxes": outputs.pred_boxes}


class HubDetector(Detector):
    processor: Callable[[Array, Size | None], Array]

    def __init__(self, source: str | Path, loading: Loading, files: Files | None = None) -> None:
        files = files or files_of(source, loading.allow_code)
        super().__init__(source, replace(loading, name=loading.name or Path(files.place).name))
        with loading_from(files, "hub"):
            import transformers

            from ..pytorch.hub.from_transformers import load_module, load_processor

            config = _without_timm_names(files.config())
            module = load_module(files, config, transformers.AutoModelForObjectDetection)
            self._processor = load_processor(files)
        self.inner = _Module(module.eval().requires_grad_(False), self.loading)
        self.processor = partial(_process, self._processor)
        names = module.config.id2label
        self.class_count = len(names)
        if names.get(0) != "LABEL_0":
            self.class_names = [names.get(at, "N/A") for at in range(max(names) + 1)]
        self._hash = file_hash(*(path for _, path in sorted(files.used.items())))

    def fingerprint(self) -> str:
        return self._hash

    def tensor(self, photo: Array) -> Array:
        return self.processor(photo, self.size)

    def detect(self, photo: Array) -> Array:
        import torch
        from transformers.utils import ModelOutput

        with torch.no_grad():
            outputs = self.inner.run(self.inner.engine.tensor(self.tensor(photo))).outputs
        if not all(tensor.isfinite().all() for tensor in outputs.values()):
            return np.full((1, 6), np.nan)
        [found] = self._processor.post_process_object_detection(
            ModelOutput(outputs), threshold=0, target_sizes=[photo.shape[:2]]
        )
        columns = [found[name].float().numpy(force=True) for name in ("boxes", "scores", "labels")]
        return np.column_stack(columns).astype(float)

    def recipe(self) -> Callable[[], Adapter]:
        """Workers open the same files, so a cluster must share them."""
        return partial(_rebuild, self.source, self.loading, self.format, self.classes)


def _rebuild(source: Any, loading: Loading, *settings: Any) -> Adapter:
    detector = HubDetector(source, loading)
    detector.format, detector.classes = settings
    return detector
