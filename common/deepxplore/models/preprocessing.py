"""From the user's units to a model's own, as data. It works on any engine's tensors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import InputError
from .adapters.engines.base import Engine

Preprocess = Callable[[Any], Any]


@dataclass(frozen=True)
class Preprocessing:
    """`(pixels / divisor - mean) / deviation`, after turning RGB into BGR if `bgr`."""

    divisor: float = 1.0
    mean: tuple[float, ...] = (0.0,)
    deviation: tuple[float, ...] = (1.0,)
    bgr: bool = False

    @property
    def needs_colour(self) -> bool:
        return self.bgr or len(self.mean) == 3

    def apply(self, engine: Engine, batch: Any) -> Any:
        batch = engine.ops.flip(batch, -1) if self.bgr else batch
        batch = batch / self.divisor if self.divisor != 1 else batch
        if any(self.mean):
            batch = batch - engine.tensor(np.array(self.mean, np.float32))
        if set(self.deviation) != {1}:
            batch = batch / engine.tensor(np.array(self.deviation, np.float32))
        return batch


PREPROCESSING = {
    "none": Preprocessing(),
    "unit": Preprocessing(255.0),
    "tf": Preprocessing(127.5, (1.0,)),
    "caffe": Preprocessing(mean=(103.939, 116.779, 123.68), bgr=True),
    "torch": Preprocessing(255.0, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
}


def check_preprocess(preprocess: str | Preprocess | None) -> None:
    if isinstance(preprocess, str) and preprocess not in PREPROCESSING:
        raise InputError(
            f"Unknown preprocessing {preprocess!r}. Choose from {', '.join(PREPROCESSING)}."
        )


def preprocessed(preprocess: str | Preprocess | None, engine: Engine, batch: Any) -> Any:
    if callable(preprocess):
        return preprocess(batch)
    return PREPROCESSING[preprocess or "none"].apply(engine, batch)
