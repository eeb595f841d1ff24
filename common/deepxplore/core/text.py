"""Numbers and users' names in sentences."""

import re
from collections.abc import Iterable, Sequence

CONFIRMED = "Confirmed: "
"""How a note begins whose guess the evidence bore out. Only the page shows it."""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    """To two or three digits, and never with an exponent."""
    if 0 < share < 1e-6:
        return "under 0.0001%"
    return (
        f"{float(f'{100 * share:.{3 if share >= 0.1 else 2}g}'):,f}".rstrip("0").rstrip(".") + "%"
    )


def some_of(items: Sequence[object], most: int) -> str:
    """The first few items, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def printable(text: str) -> str:
    """Text from users' files, without the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def loose(name: str) -> str:
    """A column's name without case and punctuation, which converters change."""
    return re.sub(r"[\W_]+", "_", name.strip().casefold())


def names_in(given: str | Iterable[object] | None) -> list[str]:
    """From a list, or from a text with commas."""
    names = given.split(",") if isinstance(given, str) else () if given is None else given
    return [str(name).strip() for name in names]


def without_option(words: Sequence[str], option: str) -> list[str]:
    """A command's words, less an option that takes one value."""
    pairs = zip(["", *words], words, strict=False)
    return [word for before, word in pairs if option not in (before, word.partition("=")[0])]
