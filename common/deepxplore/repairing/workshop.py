"""Makes the copy for a recipe in a scratch folder, and opens it as a model."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.devices import Device
from ..core.errors import InputError, brief
from ..models.adapters.onnx.adapter import Onnx
from ..models.adapters.quantiser import FLOAT32, Quantiser, Recipe
from ..models.adapters.tflite.adapter import TFLite
from ..models.base import Model
from ..models.built import BuiltModel
from ..models.loading import Loaded, load
from ..resolve.models import resolve_models
from ..spec import Setup


def quantiser_for(source: Loaded, copy: Loaded) -> Quantiser:
    if isinstance(copy.adapter, Onnx):
        from ..models.adapters.onnx.quantiser import OnnxQuantiser

        return OnnxQuantiser(source.name, source.adapter, copy.adapter)
    from ..models.adapters.tflite.quantiser import TFLiteQuantiser

    assert isinstance(copy.adapter, TFLite)
    return TFLiteQuantiser(source.name, source.adapter, copy.adapter, source.path)


def file_size(model: Model) -> int:
    adapter = model.loaded.adapter
    assert isinstance(adapter, Onnx | TFLite)
    return sum(path.stat().st_size for path in adapter.hashed_files())


class Workshop:
    """Attributes:
    unrounded: The source in the copy's format, in float32.
    """

    def __init__(
        self, setup: Setup, quantiser: Quantiser, folder: Path, device: str | Device
    ) -> None:
        self.quantiser, self.folder, self._device = quantiser, folder, device
        self._source, copy = setup.problem.models
        self._space, self._sample = setup.schedule.seeds.space, setup.schedule.seeds.spread(8)
        self.suffix = Path(copy.loaded.adapter.source).suffix
        path = folder / f"float{self.suffix}"
        try:
            quantiser.write(Recipe(FLOAT32, FLOAT32), path, folder)
        except Exception as error:
            raise InputError(
                f"{self._source.name} cannot be converted to one {self.suffix} file with the "
                f"converter's defaults ({brief(error)}). Give a source that can."
            ) from error
        # What is made from the source is fed as the source is, and all have one spec.
        models = [self._source.loaded, self._load(path)]
        size = self._source.spec.feeds[0].size
        self.unrounded = resolve_models(
            models, self._space, self._sample, [], size=size, copies=True, strict=False
        )[1]

    def _load(self, path: Path) -> Loaded:
        source = self._source.loaded
        loaded = load(path, preprocess=source.preprocess, layout=source.layout)
        loaded.adapter.place(self._device)
        return replace(loaded, output=source.output, class_names=source.class_names)

    def open(self, path: Path) -> Model:
        return BuiltModel(self._load(path), self.unrounded.spec, self._space, self._sample[:1])

    def save_calibration(self, name: str, inputs: Array) -> Path:
        """As the source takes them, in batches of the one size that it may be limited to."""
        adapter = self.unrounded.loaded.adapter
        assert isinstance(adapter, Onnx | TFLite)
        rows = adapter.rows or 1
        filled = inputs[np.arange(-(-len(inputs) // rows) * rows) % len(inputs)]
        arrays = adapter.named(self.unrounded.inspection.arrange(filled))
        batches = {key: x.reshape(-1, rows, *x.shape[1:]) for key, x in arrays.items()}
        np.savez(path := self.folder / f"{name}.npz", allow_pickle=False, **batches)
        return path
