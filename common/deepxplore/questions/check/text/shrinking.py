"""Shrinks a text, a chat or a row of tokens to the least that still shows a fault."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ....spaces.text import Chat

T = TypeVar("T")


def shrunk(items: Sequence[T], shows: Callable[[list[T]], bool], tries: int = 2000) -> list[T]:
    """Drops ever shorter runs, as in delta debugging (Zeller and Hildebrandt, 2002)."""
    kept, size = [*items], len(items) // 2
    while size and tries:
        before = len(kept)
        for start in range(0, len(kept), size)[::-1][:tries]:
            tries -= 1
            if (fewer := kept[:start] + kept[start + size :]) and shows(fewer):
                kept = fewer
        size = min(size // 2 or int(len(kept) < before), len(kept) // 2)
    return kept


def shrunk_text(text: str, shows: Callable[[str], bool]) -> str:
    return "".join(shrunk(text, lambda characters: shows("".join(characters))))


def shrunk_chat(chat: Chat, shows: Callable[[Chat], bool]) -> Chat:
    def with_content(at: int, content: str) -> Chat:
        return [*chat[:at], chat[at] | {"content": content}, *chat[at + 1 :]]

    chat = shrunk(chat, shows)
    for at, turn in enumerate(chat):
        least = shrunk_text(turn["content"], lambda text, at=at: shows(with_content(at, text)))  # type: ignore[misc]
        chat = with_content(at, least)
    return chat
