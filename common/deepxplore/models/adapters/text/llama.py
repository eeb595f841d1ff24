"""llama.cpp, through the binding's C interface, which gives every logit and each block's output."""

import ctypes
import os
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import llama_cpp as c
import numpy as np
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

from ....core.arrays import Array
from ....core.environment import native_logs_muted
from ....spaces.text import Chat
from .base import Ids, Tokenizer

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
_THREADS = int(os.environ.get("OMP_NUM_THREADS") or _CORES or 1)
_STEP = 512


def open_model(path: Path, overrides: Mapping[str, Any] = {}) -> Any:
    with native_logs_muted():
        return c.Llama(str(path), n_ctx=32, kv_overrides={**overrides} or None, verbose=False)


def unround(path: Path, to: Path) -> None:
    """Write quantised weights as float16. llama.cpp then rounds no activation to 8 bits."""
    settings = c.llama_model_quantize_default_params()
    settings.ftype, settings.allow_requantize = c.LLAMA_FTYPE_MOSTLY_F16, True
    if c.llama_model_quantize(bytes(path), bytes(to), ctypes.byref(settings)):
        raise OSError(f"llama.cpp could not write {to}")


class LlamaTokenizer(Tokenizer):
    def __init__(self, model: Any) -> None:
        self._model, self._vocabulary = model, c.llama_model_get_vocab(model.model)
        self.template, self.size = model.metadata.get("tokenizer.chat_template"), model.n_vocab()
        self.end = model.token_eos() if model.token_eos() >= 0 else None

    def encode(self, text: str, *, special: bool = True, most: int | None = None) -> list[int]:
        return self._model.tokenize(text.encode(), add_bos=special, special=True)[:most]

    def decode(self, ids: Ids) -> str:
        piece, text = ctypes.create_string_buffer(1024), b""
        for token in ids:
            size = c.llama_token_to_piece(self._vocabulary, token, piece, len(piece), 0, True)
            text += piece.raw[:size]
        return text.decode(errors="replace")

    def render(self, chat: Chat) -> str:
        ends = (self._model.token_eos(), self._model.token_bos())
        texts = (self.decode([token] * (token >= 0)) for token in ends)
        formatter: Any = Jinja2ChatFormatter
        return formatter(self.template, *texts)(messages=chat).prompt

    def stops(self, token: int) -> bool:
        return bool(c.llama_vocab_is_eog(self._vocabulary, token))


class Context:
    """One text's key-value cache. With `blocks`, each block's output is put there by its number."""

    def __init__(
        self, model: Any, length: int, *, embeds: bool, blocks: dict[int, Array] | None = None
    ) -> None:
        settings = c.llama_context_default_params()
        settings.n_ctx, settings.embeddings = length, embeds
        settings.n_batch = settings.n_ubatch = self._step = length if embeds else min(length, _STEP)
        settings.n_threads = settings.n_threads_batch = _THREADS
        settings.flash_attn_type = 0  # It sums in float16 on a CPU.
        if blocks is not None:
            settings.cb_eval = self._listener = _listener(blocks, model.n_embd())
        self._model, self._embeds, self.length, self._at = model, embeds, length, 0
        if not (context := c.llama_init_from_model(model.model, settings)):
            raise MemoryError(f"llama.cpp has no room for {length} tokens")
        self._context, self._batch = context, c.llama_batch_init(self._step, 0, 1)
        weakref.finalize(self, _free, context, self._batch, model)

    def clear(self) -> None:
        self._at = 0
        if memory := c.llama_get_memory(self._context):
            c.llama_memory_clear(memory, False)

    def feed(self, ids: Ids, keep: int = 1) -> Array:
        """The logits after the last `keep` of these tokens, or the embedding of each or of all."""
        batch, rows, first = self._batch, [], 0 if self._embeds else len(ids) - keep
        for start in range(0, len(ids), self._step):
            batch.n_tokens = len(some := ids[start : start + self._step])
            for at, token in enumerate(some):
                batch.token[at], batch.pos[at], batch.logits[at] = (
                    token,
                    self._at,
                    start + at >= first,
                )
                batch.n_seq_id[at], batch.seq_id[at][0] = 1, 0
                self._at += 1
            if status := c.llama_decode(self._context, batch):
                raise RuntimeError(f"llama.cpp could not decode the text (status {status})")
            if count := min(len(some), max(0, start + len(some) - first)):
                rows.append(self._results(count).copy())
        return np.concatenate(rows) if len(rows) > 1 else rows[0]

    def _results(self, count: int) -> Array:
        if not self._embeds:
            logits = c.llama_get_logits(self._context)
            return np.ctypeslib.as_array(logits, (count, self._model.n_vocab()))
        pooled = c.llama_get_embeddings_seq(self._context, 0)
        vectors, count = (pooled, 1) if pooled else (c.llama_get_embeddings(self._context), count)
        return np.ctypeslib.as_array(vectors, (count, self._model.n_embd()))


def _free(context: Any, batch: Any, model: Any) -> None:
    """The model is held until now, since it must outlive its context."""
    c.llama_batch_free(batch)
    c.llama_free(context)


def _listener(blocks: dict[int, Array], width: int) -> Any:
    folder = Path(os.environ.get("LLAMA_CPP_LIB_PATH") or Path(c.__file__).parent / "lib")
    ggml, pointer = ctypes.CDLL(str(min(folder.glob("*ggml-base*")))), ctypes.c_void_p
    ggml.ggml_get_name.restype, ggml.ggml_nbytes.restype = ctypes.c_char_p, ctypes.c_size_t

    def listen(tensor: int, asks: bool, data: Any) -> bool:
        kind, _, number = ggml.ggml_get_name(pointer(tensor)).decode().partition("-")
        is_block = kind == "l_out" and number.isdecimal()
        if is_block and not asks:
            values = np.empty(ggml.ggml_nbytes(pointer(tensor)) // 4, np.float32)
            span = ctypes.c_size_t(0), ctypes.c_size_t(values.nbytes)
            ggml.ggml_backend_tensor_get(pointer(tensor), pointer(values.ctypes.data), *span)
            blocks[int(number)] = values.reshape(-1, width)
        return is_block or not asks

    return c.ggml_backend_sched_eval_callback(listen)
