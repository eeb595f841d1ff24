"""`load_model`: a model by itself, outside any run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..models.base import Model
from ..models.loading import Loaded, load
from ..spaces import Space
from .models import resolve_models
from .seeds import load_seeds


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
    boxes: str | None = None,
    seeds: Any = None,
) -> Model:
    """Wrap a model for testing. The model itself is never changed.

    Args:
        source: A Keras model, a PyTorch module, a scikit-learn, XGBoost or LightGBM model, or any
            function of a batch, in JAX, NumPy or pandas; the path of such a model's file, of a
            .tflite or .onnx file or of a SavedModel; "timm:NAME" or "hf:NAME";
            "architecture.json+weights.h5"; or "module:function", optionally with "+weights.h5".
        preprocess: "none", "unit", "tf", "caffe", "torch", a `Preprocessing`, or a function of a
            batch. For several inputs, a dict of those by name.
        output: "softmax", "logits", "sigmoid", "multilabel", "multilabel-logits", "regression",
            "exact", "embedding", "segmentation" or "detection"; or a dict of those, which also
            chooses among several outputs. By default it is inferred.
        boxes: How a detector's file is fed and read, such as "yolo+letterbox+offset=1".
        layout: Whether images get their channels "first" or "last", if the model does not say.
        exclude_layers: Paths of layers whose neurons do not count.
        allow_code: Run Python code that the file holds, such as a Lambda layer.
        seeds: Inputs on which to settle what the model does not declare. Without them, that
            is settled on the first inputs that it gets.
    """
    loaded = load(
        source,
        preprocess=preprocess,
        output=output,
        name=name,
        class_names=class_names,
        exclude_layers=exclude_layers,
        allow_code=allow_code,
        layout=layout,
        boxes=boxes,
    )
    if seeds is None:
        return Deferred(loaded)
    seeds = load_seeds(seeds, models=[loaded])
    size = seeds.space.shape[:2] if seeds.resized else None
    return resolve_models([loaded], seeds.space, seeds.spread(32), [], size=size, strict=False)[0]


class Deferred(Model):
    """Stands for a model until there are inputs to build it for. A run builds its own."""

    def __init__(self, loaded: Loaded) -> None:
        super().__init__(loaded.name)
        self.loaded, self.class_names = loaded, loaded.class_names
        self.network, self.estimator = loaded.adapter.network, loaded.adapter.estimator
        self._by_shape: dict[tuple[int, ...], Model] = {}

    def _build(self, sample: Array) -> Model:
        return resolve_models([self.loaded], _space_of(sample), sample, [], strict=False)[0]

    def _built_for(self, inputs: Array) -> Model:
        if (shape := inputs.shape[1:]) not in self._by_shape:
            self._by_shape[shape] = self._build(np.asarray(inputs[:8]))
        return self._by_shape[shape]

    def _built(self) -> Model:
        """For the first inputs that it got, or else for blank ones of its declared shape."""
        if self._by_shape:
            return next(iter(self._by_shape.values()))
        if not all(shape := [side or 0 for side in self.loaded.seed_shape or (0,)]):
            raise InputError(
                f"Model {self.name} declares no input shape. Pass seeds= to load_model."
            )
        return self._build(np.zeros((2, *shape), np.float32))

    def __getattr__(self, name: str) -> Any:
        if name in ("gradients", "neurons", "inspection"):
            return _DeferredAbility(self, name)
        if name in ("spec", "width", "training", "batching"):
            return getattr(self._built(), name)
        raise AttributeError(f"A Model has no attribute {name!r}")

    def scores(self, inputs: Array, *, alone: bool = False) -> Array:
        return self._built_for(inputs).scores(inputs, alone=alone)

    def values(self, inputs: Array) -> Array:
        return self._built_for(inputs).values(inputs)

    def fingerprint(self) -> str:
        return self.loaded.adapter.fingerprint()


@dataclass
class _DeferredAbility:
    model: Deferred
    ability: str

    def __bool__(self) -> bool:
        return bool(getattr(self.model._built(), self.ability))

    def __getattr__(self, name: str) -> Any:
        def on_inputs(inputs: Array, *arguments: Any, **options: Any) -> Any:
            ability = getattr(self.model._built_for(inputs), self.ability)
            return getattr(ability, name)(inputs, *arguments, **options)

        if name in ("of", "steer", "measure", "arrange"):
            return on_inputs
        return getattr(getattr(self.model._built(), self.ability), name)


def _space_of(sample: Array) -> Space:
    """What a batch alone tells of its space."""
    shape, whole = sample.shape[1:], bool((sample == np.clip(np.rint(sample), 0, 255)).all())
    if len(shape) == 3 and whole:
        return Space.image(*shape)
    space = Space("array", shape, -np.inf, np.inf)
    return replace(space, scale=np.ones(shape)) if sample.dtype == np.float64 else space
