"""Changes to a text that keep its meaning: the ways in which two people type one sentence."""

import math
import random
import re
import unicodedata
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError
from ..spaces import Space
from ..spaces.text import as_chat, as_row, as_text, chat_text
from .conditions.transform import Transforming
from .parameters import Parameter

_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_NEGATED = "do does did is are was were has have had could would should"
_SHORT = {f"{verb} not": f"{verb}n't" for verb in _NEGATED.split()}
_SHORT |= {"cannot": "can't", "will not": "won't", "i am": "i'm"}
_SHORT |= {f"{who} are": f"{who}'re" for who in ("we", "you", "they")}
_SHORT |= {f"{who} will": f"{who}'ll" for who in ("i", "we", "you", "they", "he", "she")}
_OTHER_FORM = _SHORT | {short: long for long, short in _SHORT.items()}
# An "'s" may stand for "is" or "has", so these go one way only.
_OTHER_FORM |= {f"{who} is": f"{who}'s" for who in ("it", "that", "there", "he", "she", "what")}
_TYPOGRAPHY = {"'": "\u2019", "\u2019": "'", "...": "…", "…": "...", "-": "\u2010", "fi": "\ufb01"}


def _slip(word: str, chance: random.Random) -> str:
    """Inside the word, where a reader hardly notices."""
    at = chance.randrange(1, len(word) - 2)
    start, letter, rest = word[:at], word[at], word[at + 1 :]
    slips = [start + rest[0] + letter + rest[1:], start + 2 * letter + rest]
    if len(word) >= 8:  # In a shorter word these often make another, as "sale" from "stale".
        slips.append(start + rest)
        for keys in (keys for keys in _KEY_ROWS if letter in keys):
            place = keys.index(letter)
            slips.append(start + chance.choice(keys[max(place - 1, 0) : place + 2]) + rest)
    return chance.choice([slip for slip in slips if slip != word])


def _case(word: str, chance: random.Random) -> str:
    return chance.choice([x for x in (word.lower(), word.upper(), word.title()) if x != word])


def _contraction(words: str, chance: random.Random) -> str:
    other = _OTHER_FORM.get(words.lower(), words)
    return other.upper() if words.isupper() else words[0] + other[1:]


def _unicode(text: str, chance: random.Random) -> str:
    forms = (unicodedata.normalize(form, text) for form in ("NFD", "NFC"))
    return _TYPOGRAPHY.get(text) or next((form for form in forms if form != text), text)


def _share(name: str, of: str) -> Parameter:
    return Parameter(name, 0, 100, 0, f"% of {of}", step=1)


# In the order in which they are applied: each with the places where it can, and what it does there.
_CHANGES: dict[Parameter, tuple[str, Callable[[str, random.Random], str]]] = {
    _share("contractions", "phrases"): (rf"(?i)\b(?:{'|'.join(_OTHER_FORM)})(?= \w)", _contraction),
    # A short word turns into another too easily, and a slip in "never" or "n't" may flip the sense.
    Parameter("slips", 0, 3, 0, "words", step=1): (
        r"(?<![\w'\u2019])(?!(?i:never|neither|without|nothing)\b)[A-Za-zÀ-ÖØ-öø-ÿ\u0370-\u04ff]{5,}(?![\w'\u2019])",
        _slip,
    ),
    _share("case", "words"): (r"\b[A-Za-z]{2,}\b", _case),
    _share("punctuation", "marks"): (r" ?(?:[,;](?=\s)|(?<!\.)\.\s*\Z)", lambda mark, chance: ""),
    _share("spacing", "spaces"): (
        r"(?<=\S) (?=\S)",
        lambda space, chance: chance.choice(["  ", "\u00a0", "\n", "\t"]),
    ),
    _share("unicode", "characters"): (
        r"\.\.\.|fi|['\u2019…]|(?<=[a-z])-(?=[a-z])|\w[\u0300-\u036f]+|[À-ɏ\u1e00-\u1fff가-힣]",
        _unicode,
    ),
}


def _changed(text: str, parameter: Parameter, amount: float, pattern: int) -> str:
    """A larger amount keeps the changes of a smaller one."""
    (places, change), chance = _CHANGES[parameter], random.Random(f"{pattern} {parameter.name}")
    found = [*re.finditer(places, text)]
    edits = sorted((chance.random(), at.span(), change(at[0], chance)) for at in found)
    count = math.ceil(amount * len(edits) / 100) if "%" in parameter.unit else int(amount)
    for _, (start, end), new in sorted(edits[:count], key=lambda edit: edit[1], reverse=True):
        text = text[:start] + new + text[end:]
    return text


@dataclass(eq=False)
class Typing(Transforming):
    """Slips, case, punctuation, spacing, contractions and Unicode forms, singly and in pairs.

    Attributes:
        limits: The most of each change, such as `{"slips": 1, "case": 0}`.
    """

    limits: Mapping[str, Any] = field(default_factory=dict)

    name = "typing"

    def __post_init__(self) -> None:
        super().__post_init__()
        names = [parameter.name for parameter in _CHANGES]
        self.limits = {name: np.ravel(most).tolist()[-1] for name, most in self.limits.items()}
        for name, most in self.limits.items():
            if name not in names or most not in range(101):
                raise InputError(
                    f"The limits of typing are whole numbers up to 100 for {', '.join(names)}, "
                    f"not {name}={most}."
                )
        if self.epsilon is not None or not any(p.high for p in self.parameters()):
            raise InputError("The typing constraint takes no epsilon, and needs a limit above 0.")

    def bind(self, space: Space) -> Self:
        if space.form.constraint != self.name:
            raise InputError("The typing constraint is for texts. Give a text file as the seeds.")
        return super().bind(space)

    def parameters(self) -> list[Parameter]:
        return [replace(p, high=int(self.limits.get(p.name, p.high))) for p in _CHANGES]

    def transformed(self, seed: Array, amounts: dict[str, float]) -> Array:
        """Of a chat, the last message changes."""
        chat = as_chat(text := as_text(seed))
        pattern, text = zlib.crc32(text.encode()), chat[-1]["content"] if chat else text
        for parameter in (parameter for parameter in _CHANGES if parameter.name in amounts):
            text = _changed(text, parameter, amounts[parameter.name], pattern)
        text = chat_text([*chat[:-1], chat[-1] | {"content": text}]) if chat else text
        return as_row(text, len(seed)) if len(text) <= len(seed) else seed
