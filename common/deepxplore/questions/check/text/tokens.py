"""The stages that run no model: tokens, the chat template, and stop tokens."""

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

from ....core.errors import brief
from ....core.text import plural
from ....models.adapters.text.base import Ids, TextModel, Tokenizer
from ....spaces.text import Chat, as_chat, chat_text
from .record import Stage
from .shrinking import shrunk_chat, shrunk_text

# Tokenizers part ways where kinds of characters meet.
_FRAGMENTS = (
    *(" ", "  ", "    ", "\n", "\n\n", "\t", "\r\n", " \n"),
    *("1", "42", "2024", "1234567", "3.5"),
    *("'s", "'T", "n't", "'ll", ".", "...", ",", "!?", "-", "_", "(", '"', "/", "$", "==", "<"),
    *("a", "the", "The", "NASA", "camelCase", "é", "ß", "да", "中文", "😀"),
)
_MIXTURES, _WORDS_A_PROBE = 2000, 200
_BORROWED = "one of the two has no tokenizer, and uses the other's"


def _probes(tokenizer: Tokenizer) -> Iterator[str]:
    """Mixtures of fragments, and then every word in the vocabulary."""
    chance = random.Random(0)
    for _ in range(_MIXTURES):
        yield "".join(chance.choices(_FRAGMENTS, k=6))
    for start in range(0, tokenizer.size, _WORDS_A_PROBE):
        tokens = range(tokenizer.size)[start : start + _WORDS_A_PROBE]
        words = (tokenizer.decode([token]).strip().removeprefix("##") for token in tokens)
        yield " ".join(word for word in words if word.isascii() and word.isalnum())


def _departure(name: str, example: str, sides: Sequence[Tokenizer], ids: Sequence[Ids]) -> Stage:
    pieces = [[side.decode([token]) for token in row] for side, row in zip(sides, ids, strict=True)]
    ours, theirs = (
        ", ".join(f"{piece!r} ({token})" for piece, token in zip(row[:6], tokens, strict=False))
        + ", …" * (len(row) > 6)
        for row, tokens in zip(pieces, ids, strict=True)
    )
    ours, theirs = ours or "nothing", theirs or "nothing"
    text = f"The source reads {example!r} as {ours}, and the copy as {theirs}."
    if sides[0].encode("") != sides[1].encode(""):
        text = f"The two add other special tokens, such as BOS, to a text. {text}"
    return Stage(name, "departs", text, example=example, pieces=pieces)


def check_tokens(source: TextModel, copy: TextModel, texts: Sequence[str]) -> Stage:
    if source.borrows or copy.borrows:
        return Stage("tokens", "skipped", _BORROWED)
    sides, count = (source.tokenizer, copy.tokenizer), 0

    def differs(text: str) -> bool:
        return sides[0].encode(text) != sides[1].encode(text)

    turns = ([turn["content"] for turn in as_chat(text) or ()] or [text] for text in texts)
    # A fault in plain English matters more than one in a single script, so it is looked for first.
    for text in sorted(chain(*turns, _probes(source.tokenizer)), key=lambda x: not x.isascii()):
        count += 1
        if differs(text):
            text = shrunk_text(text, differs)
            return _departure("tokens", text, sides, [side.encode(text) for side in sides])
    return Stage("tokens", "same", f"{plural(count, 'text')} give equal tokens")


def _rendered(tokenizer: Tokenizer, chat: Chat) -> str:
    try:
        return tokenizer.render(chat)
    except Exception as error:  # Whatever a template raises.
        return f"(the template fails: {brief(error)})"


def check_template(source: TextModel, copy: TextModel, texts: Sequence[str]) -> Stage:
    if source.borrows or copy.borrows:
        return Stage("template", "skipped", _BORROWED)
    if source.task != "causal" or not source.tokenizer.template:
        return Stage("template", "skipped", "the source has no chat template")
    sides, chats = (source.tokenizer, copy.tokenizer), [*filter(None, map(as_chat, texts))]
    if not copy.tokenizer.template:
        text = "The copy has no chat template, so its runtime will make one up."
        return Stage(
            "template",
            "departs",
            text,
            example=chat_text(min(chats, key=lambda chat: len(str(chat)))),
        )

    def differs(chat: Chat) -> bool:
        with suppress(Exception):  # The source's template refuses this chat.
            prompt = sides[0].render(chat)
            ours, theirs = (side.encode(prompt, special=False) for side in sides)
            return prompt != _rendered(sides[1], chat) or ours != theirs
        return False

    for chat in filter(differs, chats):
        chat = shrunk_chat(chat, differs)
        ours, theirs = (_rendered(side, chat) for side in sides)
        if ours == theirs:  # So a special token is not read as one.
            text = shrunk_text(ours, lambda x: len({(*s.encode(x),) for s in sides}) > 1)
            return _departure("tokens", text, sides, [s.encode(text) for s in sides])
        at = next(
            at
            for at, pair in enumerate(zip(ours + "\0", theirs + "\1", strict=False))
            if len({*pair}) > 1
        )
        text = (
            f"The prompts part after {ours[:at][-30:]!r}: the source goes on with "
            f"{ours[at:][:30]!r}, and the copy with {theirs[at:][:30]!r}."
        )
        pieces = [[prompt[:at], prompt[at:]] for prompt in (ours, theirs)]
        return Stage("template", "departs", text, example=chat_text(chat), pieces=pieces)
    return Stage("template", "same", f"{plural(len(chats), 'chat')} give equal prompts")


def check_stop(source: TextModel, copy: TextModel) -> Stage:
    if source.borrows or copy.borrows:
        return Stage("stop", "skipped", _BORROWED)
    if source.task != "causal":
        return Stage("stop", "skipped", "the models generate no text")
    ours, theirs = source.tokenizer, copy.tokenizer
    stops, others = ({*filter(side.stops, range(ours.size))} for side in (ours, theirs))

    def named(token: int | None) -> str:
        return "no token" if token is None else f"{ours.decode([token])!r} ({token})"

    def departs(text: str, token: int | None) -> Stage:
        return Stage(
            "stop", "departs", text, example=None if token is None else ours.decode([token])
        )

    if theirs.end not in {*stops, ours.end}:
        text = (
            f"The source ends a text with {named(ours.end)}, and the copy with {named(theirs.end)}."
        )
        return departs(text, ours.end)
    for token in sorted(stops - others):
        return departs(f"The source stops at {named(token)}, and the copy writes on.", token)
    # llama.cpp also stops at markers that it knows by name, which is harmless.
    for token in sorted(others - stops - {ours.end}):
        if not ours.decode([token]).startswith(("<", "[")):
            return departs(f"The copy stops at {named(token)}, and the source writes on.", token)
    return Stage(
        "stop", "same", f"both stop at {', '.join(map(named, sorted(stops))) or 'no token'}"
    )
