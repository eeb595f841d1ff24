"""ONNX exports of text models, with or without a key-value cache."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.devices import Device
from ....core.errors import InputError
from ..base import Adapter, Loading
from ..inspection import Inspector
from ..onnx.adapter import Onnx
from ..pytorch.hub.adapter import files_of, loading_from
from .base import Decoder, Ids, TextModel, padded
from .pooling import declared_pooling
from .tokenizer import VOCABULARIES, HubTokenizer
from .transformer import class_names

_USUAL = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
_POOLED = ("sentence_embedding", "logits")


class TextOnnx(TextModel):
    """Its tokenizer lies beside the file or in the folder above, or else is its source's."""

    def __init__(self, file: Onnx, loading: Loading) -> None:
        super().__init__(file.source, loading)
        self._file, self.name = file, file.name
        self._inputs = {value.name: value for value in file.session.get_inputs()}
        outputs = {value.name: value.shape for value in file.session.get_outputs()}
        pasts = [name for name in self._inputs if name.startswith("past")]
        presents = [name for name in outputs if name.startswith("present")]
        odd = self._inputs.keys() - {*_USUAL, *pasts, "use_cache_branch"}
        if odd or "input_ids" not in self._inputs or len(presents) < len(pasts):
            raise InputError(
                f"{self.source} has the inputs {', '.join([*self._inputs][:6])}. For text, export "
                f"it with {', '.join(_USUAL)}, past_key_values.* and present.*."
            )
        self._cache = {name: "present" + name[name.find(".") :] for name in pasts}
        if not {*self._cache.values()} <= {*presents}:
            self._cache = dict(zip(pasts, presents, strict=False))
        self._output = next((name for name in _POOLED if name in outputs), next(iter(outputs)))
        rows, length = (x if isinstance(x, int) else 0 for x in self._inputs["input_ids"].shape)
        self._rows, self._length, self.context = rows, length, length or 2**20
        self.pads = "attention_mask" in self._inputs and not rows
        self.has_fixed_length = bool(length)
        self.takes_positions = "position_ids" in self._inputs
        self.precision = file.precision
        gives_logits, per_token = self._output == "logits", len(outputs[self._output]) == 3
        self.set_task("embedding" if not gives_logits else "causal" if per_token else "classes")
        self._read_folder()

    def _read_folder(self) -> None:
        folders = [
            self.source.parent,
            *self.source.parents[1:2] * (self.source.parent.name == "onnx"),
        ]
        folder = next((x for x in folders if any(any(x.glob(name)) for name in VOCABULARIES)), None)
        self.borrows, self._declared = folder is None, None
        if folder is None:
            return
        with loading_from(files := files_of(folder, self.loading.allow_code), "text"):
            self.tokenizer, self._declared = HubTokenizer(files, self.task), declared_pooling(files)
            config = files.config() if files.get("config.json") else {}
        self.pooling, most = self._declared or (self.pooling, None)
        places = config.get("max_position_embeddings") or config.get("n_positions")
        self.context = min(filter(None, [self.context, most, places, self.tokenizer.most]))
        self.class_names = class_names(config) if self.task == "classes" else ()

    @staticmethod
    def recognises(source: Any) -> bool:
        """It is made from an `Onnx` once the seeds turn out to be texts."""
        return isinstance(source, Onnx)

    def take_after(self, other: TextModel) -> None:
        if self.borrows:
            self.tokenizer = other.tokenizer
            self.notes = [f"Model {self.name} has no tokenizer, so it gets that of {other.name}."]
        if not self._declared:
            self.pooling, self.context = other.pooling, min(self.context, other.context)
        if self._output not in _POOLED:
            self.set_task(other.task)
        if self.task == other.task:
            self.output, self.class_names = other.output, self.class_names or other.class_names

    def fingerprint(self) -> str:
        return self._file.fingerprint()

    def place(self, device: str | Device) -> None:
        self._file.place(device)

    def recipe(self) -> Callable[[], Adapter]:
        state = {
            name: value for name, value in vars(self).items() if name not in ("_file", "_inputs")
        }
        return partial(_rebuilt, self._file.recipe(), state)

    def _feed(self, texts: Sequence[Ids]) -> dict[str, Array]:
        filler, left = (
            getattr(self.tokenizer, "filler", 0),
            self.task == "causal" and not self._length,
        )
        feed = padded(texts, self._inputs, left=left, length=self._length, filler=filler)
        for name in self._cache:  # Empty along its one open axis after the batch.
            sides = [side if isinstance(side, int) else 0 for side in self._inputs[name].shape[1:]]
            feed[name] = np.zeros((len(texts), *sides))
        if "use_cache_branch" in self._inputs:
            feed["use_cache_branch"] = np.array([False])
        return self._typed(feed)

    def _typed(self, feed: dict[str, Array]) -> dict[str, Array]:
        return {name: feed[name].astype(self._file.inputs[name].dtype, copy=False) for name in feed}

    def forward(self, texts: Sequence[Ids], keep: int = 1, *, positions: bool = True) -> Array:
        feed = self._feed([*texts] * (self._rows or 1))
        values = self._file.session.run([self._output], feed)[0].astype(np.float32)
        pairs = zip(values, texts, strict=False)
        if self.task == "causal":
            return np.array([(x[: len(ids)] if self._length else x)[-keep:] for x, ids in pairs])
        if values.ndim == 3:
            return np.array([[self.pooling.of_tokens(x[: len(ids)])] for x, ids in pairs])
        return values[: len(texts), None]

    def decoder(self) -> Decoder | None:
        seen, cache = list[int](), dict[str, Array]()

        def feed(ids: Ids) -> Array:
            seen.extend(ids)
            inputs = self._feed([seen]) | cache
            for name in inputs.keys() & {"input_ids", "token_type_ids", "position_ids"}:
                inputs[name] = inputs[name][:, -len(ids) :]
            if "use_cache_branch" in inputs:
                inputs["use_cache_branch"] = np.array([bool(cache)])
            logits, *presents = self._file.session.run(
                [self._output, *self._cache.values()], inputs
            )
            cache.update(zip(self._cache, presents, strict=True))
            return logits[0, -1].astype(np.float32)

        return feed if self._cache and not self._length else None

    def inspector(self) -> Inspector | None:
        """It takes token ids."""
        return None if self._length else self._file.inspector(lambda ids: self._feed(ids.tolist()))


def _rebuilt(file: Callable[[], Any], state: dict[str, Any]) -> Adapter:
    model = TextOnnx(file(), state["loading"])
    vars(model).update(state)
    return model
