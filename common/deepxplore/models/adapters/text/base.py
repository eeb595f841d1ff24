"""The interface of a model that takes text, and of its tokenizer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal

import numpy as np

from ....core.arrays import Array
from ....core.errors import InputError
from ....spaces import Space
from ....spaces.text import Chat, as_chat, as_text
from ..base import Adapter, Pass
from .pooling import Pooling

Task = Literal["causal", "classes", "embedding"]
Ids = Sequence[int]
Decoder = Callable[[Ids], Array]
"""Takes the next tokens of one text, keeps them in a cache, and gives the logits after them."""

_TOKENS_AT_ONCE = 2048


class Tokenizer(ABC):
    """Attributes:
    template: The chat template, if there is one.
    end: The token that it declares as the end of a text.
    """

    template: str | None
    end: int | None
    size: int

    @abstractmethod
    def encode(self, text: str, *, special: bool = True, most: int | None = None) -> list[int]:
        """With `special`, it adds its tokens for the start and the end."""

    @abstractmethod
    def decode(self, ids: Ids) -> str: ...

    @abstractmethod
    def render(self, chat: Chat) -> str:
        """The prompt for the next turn. The template runs in Jinja's sandbox."""

    @abstractmethod
    def stops(self, token: int) -> bool:
        """Whether generation ends at this token."""

    def ids(self, text: str, most: int | None = None) -> list[int]:
        """Without a template that takes it, a chat is its messages on lines of their own."""
        if (chat := as_chat(text)) and self.template:
            with suppress(Exception):  # Whatever a template raises.
                return self.encode(self.render(chat), special=False, most=most)
        return self.encode("\n".join(turn["content"] for turn in chat) if chat else text, most=most)


class TextModel(Adapter):
    """Its scores are class logits, an embedding, or the logits of the next token.

    Attributes:
        context: The most tokens that it takes. Its tokenizer cuts a longer text.
        window: How far back some layers look, if not all the way.
        precision: The coarsest type among its weights.
        pads: Whether texts of different lengths can share a batch.
        takes_positions: Whether it can be told each token's place, as padding on the left needs.
        borrows: Whether it has no tokenizer, and uses that of the model beside it.
    """

    space_kind = "text"
    dtype, values_per_input = np.float32, 5_000_000
    task: Task
    tokenizer: Tokenizer
    context: int
    window: int | None = None
    pooling = Pooling()
    precision = "float32"
    pads = takes_positions = True
    borrows = has_fixed_length = False

    @abstractmethod
    def forward(self, texts: Sequence[Ids], keep: int = 1, *, positions: bool = True) -> Array:
        """[texts, keep, scores]: for a causal model, those after its last `keep` tokens."""

    def decoder(self) -> Decoder | None:
        """None if it has no key-value cache."""
        return None

    def take_after(self, other: "TextModel") -> None:
        """Adopt what its file leaves to the code around it."""

    def set_task(self, task: Task) -> None:
        self.task, self.output = task, "embedding" if task == "embedding" else "logits"

    def set_space(self, space: Space) -> None:
        if space.kind != self.space_kind:
            raise InputError(f"Model {self.name} takes text. Give it texts as seeds.")

    def run(self, batch: Array) -> Pass:
        """Texts of like length share a batch, and equal tokens share a pass."""
        texts = [tuple(self.tokenizer.ids(as_text(row), self.context)) for row in batch]
        waiting, scores = sorted(set(texts), key=lambda ids: (-len(ids), ids)), dict[Any, Array]()
        while waiting:
            longest = len(waiting[0]) or 1
            count = _TOKENS_AT_ONCE // longest if self.pads and self.task != "causal" else 1
            some = [ids for ids in waiting[: max(count, 1)] if len(ids) >= 0.8 * len(waiting[0])]
            scores |= zip(some, self.forward(some)[:, 0], strict=True)
            waiting = waiting[len(some) :]
        return Pass(np.stack([scores[ids] for ids in texts]))

    def recipe(self) -> Callable[[], Adapter]:
        """Workers open the same files, so a cluster must share them."""
        return partial(type(self), self.source, self.loading)


def padded(
    texts: Sequence[Ids], names: Collection[str], *, left: bool, length: int = 0, filler: int = 0
) -> dict[str, Array]:
    """Those of Transformers' usual inputs that are named."""
    ids = np.full((len(texts), max(length, *map(len, texts))), filler, np.int64)
    mask = np.zeros_like(ids)
    for row, text in enumerate(texts):
        span = slice(ids.shape[1] - len(text), None) if left else slice(len(text))
        ids[row, span], mask[row, span] = text, 1
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    inputs["position_ids"] = (mask.cumsum(axis=1) - 1).clip(0)
    return {name: values for name, values in inputs.items() if name in names}
