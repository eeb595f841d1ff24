"""A tokenizer of Transformers."""

from typing import Any

from ....spaces.text import Chat
from ..pytorch.hub.files import Files
from .base import Ids, Task, Tokenizer

VOCABULARIES = ("tokenizer.json", "vocab.json", "vocab.txt", "*.model")
_OTHERS = ("tokenizer_config.json", "*_tokens*.json", "merges.txt", "chat_template.*")


class HubTokenizer(Tokenizer):
    """A causal model's tokenizer.json is taken as it was published and trained with. AutoTokenizer
    would rebuild it by its class, and so lose such steps as SmolLM2's splitting of digits.
    """

    def __init__(self, files: Files, task: Task) -> None:
        from transformers import AutoTokenizer, PreTrainedTokenizerFast

        folder = files.need(*VOCABULARIES)[0].parent
        files.get(*_OTHERS)
        as_published = task == "causal" and "tokenizer.json" in files.used
        kind: Any = PreTrainedTokenizerFast if as_published else AutoTokenizer
        self._native = kind.from_pretrained(
            folder, trust_remote_code=files.allow_code, local_files_only=True
        )
        self.template, self.end = self._native.chat_template, self._native.eos_token_id
        self.size, self.most = len(self._native), int(self._native.model_max_length)
        self.filler: int = self._native.pad_token_id or 0
        settings = files.get("generation_config.json") or files.get("config.json")
        ends = files.read(settings[0]).get("eos_token_id") if settings else None
        ends = ends if isinstance(ends, list) else [self.end if ends is None else ends]
        self._stops, self.end = {*ends}, ends[0] if self.end is None and ends else self.end

    def encode(self, text: str, *, special: bool = True, most: int | None = None) -> list[int]:
        options = {"truncation": bool(most), "max_length": most, "verbose": False}
        return self._native(text, add_special_tokens=special, **options)["input_ids"]

    def decode(self, ids: Ids) -> str:
        return self._native.decode([*ids])

    def render(self, chat: Chat) -> str:
        return self._native.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)

    def stops(self, token: int) -> bool:
        return token in self._stops
