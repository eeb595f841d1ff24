"""What check.json adds for text."""

from typing import Literal

from msgspec import Struct, field

from ..record import CheckRecord

STAGES = ("tokens", "template", "stop", "weights", "layers", "padding", "cache", "context")


class Stage(Struct, frozen=True):
    """`text` says what was compared, what departs, or why nothing was.

    Attributes:
        outcome: "skipped" if it does not apply, and "open" if it does and could not be decided.
        example: The smallest text or chat that shows the fault.
        pieces: Both sides' tokens for it, or characters, if they differ.
    """

    name: str
    outcome: Literal["same", "departs", "skipped", "open"]
    text: str
    layer: str | None = None
    example: str | None = None
    pieces: list[list[str]] = field(default_factory=list)

    @property
    def ends_the_check(self) -> bool:
        """Tokens that differ in one script alone must not hide a fault that spoils every text."""
        is_narrow = self.name == "tokens" and not (self.example or "").isascii()
        return self.outcome == "departs" and not is_narrow


class Estimate(Struct, frozen=True):
    """With its 95% interval."""

    value: float
    low: float
    high: float


class Continuation(Struct, frozen=True):
    """The source's greedy tokens after a prompt, and the first that the copy would not choose."""

    prompt: str
    tokens: list[str]
    departs: int | None
    instead: str | None


class LanguageCost(Struct, frozen=True):
    """Over `tokens` positions. `perplexities` are the source's and the copy's."""

    tokens: int
    top_tokens: Estimate
    divergence: Estimate
    perplexities: tuple[float, float]
    perplexity_ratio: Estimate
    continuations: list[Continuation]


class TextRecord(CheckRecord, frozen=True, kw_only=True):
    stages: list[Stage] = field(default_factory=list)
    language: LanguageCost | None = None
