"""`hf:NAME` or a folder, for causal language models, text classifiers and sentence embedders."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ....core.arrays import Array
from ....core.devices import Device
from ....core.files import file_hash
from ..base import Adapter, Loading
from ..detection.hub import HubDetector, detects
from ..inspection import Inspector
from ..pytorch.hub.adapter import Hub, files_of, loading_from
from ..pytorch.hub.files import Files
from .base import Decoder, Ids, Task, TextModel, padded
from .pooling import declared_pooling
from .tokenizer import HubTokenizer

# By the end of an architecture's name.
_TASKS: dict[str, Task] = {
    "ForCausalLM": "causal",
    "LMHeadModel": "causal",
    "ForSequenceClassification": "classes",
    "ForMaskedLM": "embedding",
    "Model": "embedding",
}
_LOADERS = {
    "causal": "AutoModelForCausalLM",
    "classes": "AutoModelForSequenceClassification",
    "embedding": "AutoModel",
}
_NOT_FOR_TEXT = {"vision_config", "image_size", "conv_dim", "num_mel_bins"}


def task_of(config: dict[str, Any]) -> Task | None:
    name = str((config.get("architectures") or [""])[0])
    task = next((task for ending, task in _TASKS.items() if name.endswith(ending)), None)
    is_text = "vocab_size" in config and not _NOT_FOR_TEXT & config.keys()
    return task if is_text and (task == "classes" or not config.get("is_encoder_decoder")) else None


def class_names(config: dict[str, Any]) -> list[str]:
    labels = config.get("id2label") or {}
    names = [labels[key] for key in sorted(labels, key=int)]
    return names if names[:1] != ["LABEL_0"] else []


class Transformer(TextModel):
    """It computes in float32, whatever type the weights are stored in."""

    batch_independent = True

    def __init__(self, source: str | Path, loading: Loading, files: Files | None = None) -> None:
        super().__init__(source, loading)
        files = files or files_of(source, loading.allow_code)
        self.name = loading.name or Path(files.place).name
        with loading_from(files, "text"):
            import torch
            import transformers

            from ..engines.torch import Torch
            from ..pytorch.hub.from_transformers import load_module

            config, declared = files.config(), declared_pooling(files)
            self.set_task("embedding" if declared else task_of(config) or "embedding")
            if "auto_map" in config and not hasattr(transformers, config["architectures"][0]):
                files.refuse("is built by Python code of its own")
            loader = getattr(transformers, _LOADERS[self.task])
            module = load_module(files, config, loader, ("pooler.",), dtype=torch.float32)
            self.tokenizer: HubTokenizer = HubTokenizer(files, self.task)
        self.module, self.config = module.eval().requires_grad_(False), module.config
        self._torch, self._parameters = Torch(), inspect.signature(module.forward).parameters
        self.pooling, most = declared or (self.pooling, None)
        places = getattr(self.config, "max_position_embeddings", None)
        self.context = min(filter(None, [most, places, self.tokenizer.most, 2**20]))
        self.window = getattr(self.config, "sliding_window", None)
        self.pads = self.task != "classes" or self.config.pad_token_id is not None
        self._hash = file_hash(*(path for _, path in sorted(files.used.items())))
        if self.task == "classes":
            self.class_names = class_names(config)
            kinds = {"regression": "regression", "multi_label_classification": "multilabel-logits"}
            kind = "regression" if self.config.num_labels == 1 else "logits"
            self.output = kinds.get(self.config.problem_type, kind)
        if self.task == "embedding" and not declared:
            self.notes = [f"Model {self.name} declares no pooling, so it gets the mean of tokens."]

    @staticmethod
    def recognises(source: Any) -> bool:
        return Hub.recognises(source) and not str(source).startswith("timm:")

    @classmethod
    def open(cls, source: Any, loading: Loading) -> Adapter:
        with loading_from(files := files_of(source, loading.allow_code), "text"):
            config = files.config()
            kind = HubDetector if detects(config) else cls if task_of(config) else Hub
        return kind(source, loading, files)

    def fingerprint(self) -> str:
        return self._hash

    def place(self, device: str | Device) -> None:
        self._torch.place(device)
        self.module.to(self._torch.torch_device)

    def call(self, inputs: dict[str, Array], **options: Any) -> Any:
        options = {name: options[name] for name in options if name in self._parameters}

        with self._torch.inferring():
            return self.module(**{x: self._torch.tensor(inputs[x]) for x in inputs}, **options)

    def forward(self, texts: Sequence[Ids], keep: int = 1, *, positions: bool = True) -> Array:
        is_causal, names = self.task == "causal", ["input_ids", "attention_mask"]
        names += ["position_ids"] * (is_causal and positions and "position_ids" in self._parameters)
        inputs = padded(texts, names, left=is_causal, filler=self.tokenizer.filler)
        values = self.call(inputs, logits_to_keep=keep, use_cache=False)[0].numpy(force=True)
        if self.task == "embedding":
            pairs = zip(values, texts, strict=True)
            values = np.array([self.pooling.of_tokens(row[: len(ids)]) for row, ids in pairs])
        return values[:, -keep:] if is_causal else values[:, None]

    def decoder(self) -> Decoder | None:
        cache = None

        def feed(ids: Ids) -> Array:
            nonlocal cache
            result = self.call(
                {"input_ids": np.array([ids])}, past_key_values=cache, use_cache=True
            )
            cache = result.past_key_values
            return result.logits[0, -1].numpy(force=True)

        return feed if self.task == "causal" and "past_key_values" in self._parameters else None

    def inspector(self) -> Inspector | None:
        """It takes token ids."""
        from torch import nn

        from ..pytorch.module import PyTorch

        def forward(ids: Any) -> Any:
            options = {"use_cache": False} if "use_cache" in self._parameters else {}
            return self.module(input_ids=ids, **options)[0]

        whole: Any = nn.Module()
        whole.forward = forward
        for name, child in self.module.named_children():
            whole.add_module(name, child)
        adapter = PyTorch(whole, Loading(self.name))
        adapter.place(self._torch.device)
        return adapter.inspector()
