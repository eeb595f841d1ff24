"""From a vector per token to one per text, as Sentence Transformers declares it."""

from typing import Any, NamedTuple

import numpy as np

from ....core.arrays import Array
from ....core.errors import InputError
from ..pytorch.hub.files import Files

MODES = {
    "mean": "mean_tokens",
    "cls": "cls_token",
    "lasttoken": "lasttoken",
    "max": "max_tokens",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
}


class Pooling(NamedTuple):
    mode: str = "mean"
    normalises: bool = False

    def of_tokens(self, vectors: Array) -> Array:
        """`vectors` are those of one text, without its padding."""
        pooled = {"cls": vectors[0], "lasttoken": vectors[-1], "max": vectors.max(axis=0)}
        count = len(vectors) if self.mode == "mean" else len(vectors) ** 0.5
        return self.scaled(pooled.get(self.mode, vectors.sum(axis=0) / count))

    def scaled(self, vector: Array) -> Array:
        return vector / max(float(np.linalg.norm(vector)), 1e-12) if self.normalises else vector


def declared_pooling(files: Files) -> tuple[Pooling, int | None] | None:
    """With the most tokens that it is to get."""
    found = files.get("modules.json", "sentence_bert_config.json", "*Pooling/config.json")
    listing = next((path for path in found if path.name == "modules.json"), None)
    if not listing or not any(path.name == "config.json" for path in found):
        return None
    kinds = [module["type"].rpartition(".")[2] for module in files.read(listing, list)]
    settings: dict[str, Any] = {}
    for path in (path for path in found if path != listing):
        settings |= files.read(path)
    modes = [mode for mode, flag in MODES.items() if settings.get(f"pooling_mode_{flag}")]
    modes = modes or [str(settings.get("pooling_mode"))]
    others = sorted({*kinds} - {"Transformer", "Pooling", "Normalize"})
    if others or len(modes) > 1 or modes[0] not in MODES:
        raise InputError(
            f"{files.shown} pools with {', '.join(others or modes)}, which is not supported. Wrap "
            "its encode method in a function, and give module:function."
        )
    return Pooling(modes[0], "Normalize" in kinds), settings.get("max_seq_length")
