"""GGUF files, run by llama.cpp itself."""

import copy
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ....core.arrays import Array, power_of_two
from ....core.errors import InputError, needs_extra, reading
from ....core.files import file_hash, real_path
from ..base import Loading, has_suffix
from .base import Decoder, Ids, TextModel

_FLOATS = {0: "float32", 1: "float16", 32: "bfloat16"}
_DECODED = 256


class Gguf(TextModel):
    """`settings` are the file's, without the name of its architecture."""

    pads, batch_independent = False, True
    _context: Any = None

    def __init__(self, source: Path, loading: Loading) -> None:
        super().__init__(real_path(source), loading)
        with needs_extra("gguf"):
            import gguf

            from . import llama
        with reading(source, "a GGUF model", "Convert it again, or upgrade llama-cpp-python."):
            self.model, self._hash = llama.open_model(self.source), file_hash(self.source)
            metadata = self.model.metadata
            self.architecture: str = metadata["general.architecture"]
            prefix = f"{self.architecture}."
            self.settings = {key.removeprefix(prefix): value for key, value in metadata.items()}
            self.tokenizer, self.context = (
                llama.LlamaTokenizer(self.model),
                int(self.settings["context_length"]),
            )
            kind = int(metadata.get("general.file_type", -1))
        if int(self.settings.get("split.count", 1)) > 1:
            raise InputError(f"{source} is one of several parts. Merge them with llama-gguf-split.")
        names = {kind.value: kind.name.removeprefix("MOSTLY_") for kind in gguf.LlamaFileType}
        self.precision = _FLOATS.get(kind) or names.get(kind, "quantised")
        embeds = "pooling_type" in self.settings or self.settings.get("attention.causal") == "false"
        self.set_task("embedding" if embeds else "causal")

    @staticmethod
    def recognises(source: Any) -> bool:
        return has_suffix(source, ".gguf")

    def take_after(self, other: TextModel) -> None:
        """The file says how to pool, but not whether to normalise."""
        self.pooling = other.pooling
        if self.task == "embedding":
            self.context = min(self.context, other.context)

    def fingerprint(self) -> str:
        return self._hash

    def forward(self, texts: Sequence[Ids], keep: int = 1, *, positions: bool = True) -> Array:
        from .llama import Context

        [ids], embeds = texts, self.task == "embedding"
        if self._context is None or self._context.length < len(ids):
            self._context = None  # Freed first.
            self._context = Context(self.model, max(256, power_of_two(len(ids))), embeds=embeds)
        self._context.clear()
        rows = self._context.feed(ids, keep)
        return np.array([[self.pooling.of_tokens(rows)]]) if embeds else rows[None]

    def decoder(self) -> Decoder | None:
        from .llama import Context

        if self.task != "causal":
            return None
        context = Context(self.model, _DECODED, embeds=False)
        return lambda ids: context.feed(ids)[0]

    def blocks(self, ids: Ids) -> list[Array]:
        """Each block's output, if this architecture shows them."""
        from .llama import Context

        found: dict[int, Array] = {}
        Context(self.model, _DECODED, embeds=self.task != "causal", blocks=found).feed(
            ids, len(ids)
        )
        return [found[number] for number in sorted(found)]

    def changed(self, settings: Mapping[str, Any] = {}, path: Path | None = None) -> "Gguf":
        """The same model with other settings, or with its weights from another file."""
        from .llama import open_model

        other = copy.copy(self)
        overrides = {f"{self.architecture}.{key}": value for key, value in settings.items()}
        other.source, other._context = path or self.source, None
        other.model = open_model(other.source, overrides)
        return other

    @contextmanager
    def unrounded(self) -> Iterator["Gguf"]:
        from .llama import unround

        self._context = None
        with tempfile.TemporaryDirectory(
            prefix="deepxplore-", ignore_cleanup_errors=True
        ) as folder:
            unround(self.source, path := Path(folder, "float16.gguf"))
            yield self.changed(path=path)
